import react from "@vitejs/plugin-react";
import { defineConfig } from "vite";

const gateway = process.env.HYPERFRAMES_URL;

export default defineConfig({
  base: "./",
  plugins: [react()],
  server: gateway ? { proxy: { "/v1": gateway } } : {},
  build: {
    outDir: "../services/hyperframes/gateway/static",
    emptyOutDir: true,
    license: { fileName: "THIRD-PARTY-LICENSES.md" },
    // The oldest that have light-dark(), on which both themes rest.
    cssTarget: ["chrome123", "firefox120", "safari17.5"],
    rolldownOptions: {
      onwarn: (warning, warn) => warning.code !== "MODULE_LEVEL_DIRECTIVE" && warn(warning),
    },
    chunkSizeWarningLimit: 750,
    reportCompressedSize: false,
  },
});
