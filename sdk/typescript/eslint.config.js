// Run from the repository's root, so that it reaches the example too.

import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import typescript from "typescript-eslint";

export default defineConfig(
  { ignores: ["**/dist/"] },
  js.configs.recommended,
  {
    files: ["**/*.js"],
    languageOptions: {
      globals: Object.fromEntries(Object.getOwnPropertyNames(globalThis).map((name) => [name, false])),
    },
  },
  {
    files: ["**/*.ts"],
    extends: [typescript.configs.strictTypeChecked],
    languageOptions: { parserOptions: { project: "tsconfig.json", tsconfigRootDir: import.meta.dirname } },
  },
  // These need their frameworks, which only `make test-frameworks` installs.
  {
    files: ["**/src/frameworks/{mastra,openai-agents}.ts"],
    languageOptions: { parserOptions: { project: "conformance/tsconfig.json" } },
  },
  {
    files: ["**/src/frameworks/voltagent.ts"],
    languageOptions: { parserOptions: { project: "conformance/voltagent/tsconfig.json" } },
  },
);
