// A visitor to a provider network's pages: node network.js URL

import assert from "node:assert/strict";
import { faults, launch, profile, screenshot } from "./browser.js";

const { OWNER_SECRET = "", MARKUP = "" } = process.env;
const browser = await launch();
try {
  for (const [width, colorScheme] of /** @type {const} */ ([
    [1100, "light"],
    [360, "dark"],
  ])) {
    const page = await (await profile(browser, "")).newPage();
    await page.setViewportSize({ width, height: 800 });
    await page.emulateMedia({ colorScheme });
    page.on("console", (message) => /Content.Security/i.test(message.text()) && faults.push(message.text()));
    page.on("request", (request) => request.url().includes(OWNER_SECRET) && faults.push("the secret is in a URL"));
    /** @param {string} name */
    const look = async (name) => {
      await page.waitForLoadState();
      assert.ok((await page.evaluate(() => document.documentElement.scrollWidth)) <= width, `${name} overflows`);
      await screenshot(page, `${name}-${width}`);
    };

    await page.goto(process.argv[2]);
    await page.getByRole("heading", { name: MARKUP }).waitFor();
    await page.getByText("How to buy").first().click();
    await look("catalog");
    await page.getByRole("searchbox").fill("bulk");
    await page.getByRole("button", { name: "Search" }).click();
    await page.getByText("1–25 of 30").waitFor();
    await page.getByRole("link", { name: "Next" }).click();
    await page.getByText("26–30 of 30").waitFor();

    await page.getByRole("link", { name: "Earnings" }).click();
    await page.getByLabel("Provider id").fill("acme");
    await page.getByLabel("Owner secret").fill("wrong");
    await page.getByRole("button").click();
    await page.getByRole("alert").waitFor();
    await look("sign-in");
    await page.getByLabel("Owner secret").fill(OWNER_SECRET);
    await page.getByRole("button").click();
    await page.getByText("2 USDC in 30 days").waitFor();
    await look("earnings");
    await page.getByRole("radio", { name: "365 days" }).check();
    await page.getByText("2 USDC in 365 days").waitFor();
    assert.equal(await page.getByRole("img").count(), 1);
  }
  assert.deepEqual(faults, []);
} finally {
  await browser.close();
}
