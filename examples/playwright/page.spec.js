import { expect, test } from "@playwright/test";

const url = `http://127.0.0.1:${process.env.WEBNN_PORT ?? 8000}`;

// Gives every page WebNN before its own scripts run. With "minimum", the page passes only if it
// keeps to what every browser must support.
test.beforeEach(async ({ context, request }) => {
  const polyfill = await (await request.get(`${url}/webnn.js`)).text();
  const options = JSON.stringify({ url, force: true, limits: "minimum" });
  await context.addInitScript(`${polyfill}\nwebnnServer.install(${options});`);
});

test("the page turns scores into probabilities", async ({ page }) => {
  await page.goto("/");
  await page.getByLabel("Scores").fill("1 2 3");
  await page.getByRole("button", { name: "Run" }).click();
  await expect(page.getByRole("status")).toHaveText("0.090 0.245 0.665", { timeout: 20_000 });
});
