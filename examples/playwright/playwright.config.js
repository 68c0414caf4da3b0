import { defineConfig } from "@playwright/test";

const { WEBNN_PORT = "8000", SITE_PORT = "8080", WEBNN_CHROMIUM } = process.env;

export default defineConfig({
  use: {
    baseURL: `http://127.0.0.1:${SITE_PORT}`,
    launchOptions: { executablePath: WEBNN_CHROMIUM }, // if unset, Playwright's own Chromium
  },
  webServer: [
    {
      command: `webnn-server serve --port ${WEBNN_PORT} --store test-results/store`,
      url: `http://127.0.0.1:${WEBNN_PORT}/readyz`,
      timeout: 120_000,
      gracefulShutdown: { signal: "SIGTERM", timeout: 10_000 },
    },
    {
      // Your application's own server goes here.
      command: `python3 -m http.server --bind 127.0.0.1 ${SITE_PORT}`,
      url: `http://127.0.0.1:${SITE_PORT}`,
      stderr: "ignore",
    },
  ],
});
