// Imported before any framework, so that none of them calls home.

process.env.MASTRA_TELEMETRY_DISABLED = "1";
process.env.OPENAI_AGENTS_DISABLE_TRACING = "1";
process.env.NODE_ENV = "production"; // otherwise VoltAgent fetches a list of models
