// Preloaded into a Node program, this answers the benchmark's questions as process.go does.
import { Socket } from "node:net";

const parent = new Socket({ fd: 3 });
parent.on("data", (piece) => {
  if (!piece.includes("}")) return; // a question may come in several
  const { user, system } = process.cpuUsage();
  parent.write(JSON.stringify({ CPUNanos: (user + system) * 1000 }));
});
parent.on("close", () => process.exit());
