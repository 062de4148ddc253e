// Drives the dashboard in Chromium, and saves a picture of each page. Usage: dashboard.js LEASEQ FOLDER [SECONDS_OF_TRAFFIC]
const assert = require("node:assert/strict");
const { execFileSync, spawn } = require("node:child_process");
const { once } = require("node:events");
const fs = require("node:fs");
const http = require("node:http");
const os = require("node:os");
const path = require("node:path");
const Redis = require("ioredis");
const { chromium } = require("playwright-core");

const [leaseq, pictures, trafficSeconds = "2"] = process.argv.slice(2);
const work = fs.mkdtempSync(path.join(os.tmpdir(), "dashboard-"));
const MARKUP = "<img src=x onerror=alert(1)>";
const servers = [];
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

async function serve(name, ...options) {
  const words = ["serve", "--json", "--log", "error", "--durability", "process", "--dir", path.join(work, name)];
  const server = spawn(leaseq, [...words, "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", ...options], { stdio: ["ignore", "pipe", "inherit"] });
  servers.push(server);
  const { addr, http } = JSON.parse((await once(server.stdout, "data"))[0]);
  return { server, addr, url: `http://${http}/` };
}

async function fill(call) {
  for (const queue of ["orders", "emails", "thumbnails", "webhooks", "reports", "retries"]) await call("Q.DECLARE", queue);
  await call("Q.DECLARE", "exports", "MAXMESSAGES", 40);
  await call("Q.ALTER", "webhooks", "DESCRIPTION", "Calls to customers' endpoints", "OWNER", "platform");
  for (let number = 0; number < 120; number++) {
    const tenant = ["acme", "globex", "initech"][number % 3];
    await call("Q.PUT", "webhooks", `{"event":"invoice.paid","id":90071992547409${100 + number},"lines":[{"sku":"A-7","cents":1250}],"tags":[]}`, "TENANT", tenant, "HEADER", "trace", `7f3a${number}`);
    const [[, receipt]] = await call("Q.GET", "webhooks");
    await call("Q.NACK", "webhooks", receipt, "DEAD", number % 4 ? "connection timed out" : "410 Gone");
    await call("Q.PUT", number < 40 ? "exports" : "thumbnails", `photo-${number}.png`);
  }
  await call("Q.PAUSE", "thumbnails");
  await call("Q.PUT", "reports", MARKUP + "\u202e", "TENANT", MARKUP, "HEADER", MARKUP, Buffer.from([255]));
  await call("Q.PUT", "reports", Buffer.from([0x89, 0x50, 0x4e, 0x47, 0, 255]));
  await call("Q.GET", "reports", "CONSUMER", MARKUP, "VISIBILITY", 600_000);
  await call("S.DECLARE", "audit", "MAXAGE", 86_400_000);
  await call("S.APPENDMANY", "audit", ...Array.from({ length: 80 }, (_, number) => `{"login":${number}}`));
  await call("S.COMMIT", "audit", "indexer", 30);
  await call("Q.SCHEDULE", "nightly", "reports", "daily totals", "CRON", "0 3 * * *", "ZONE", "Europe/Paris");
}

async function traffic(call, signal) {
  for (let tick = 0; !signal.aborted; tick++) {
    for (const [queue, pace] of [["orders", 300], ["emails", 120]]) {
      const count = Math.round(pace * (1 + 0.6 * Math.sin(tick / 22 + pace)));
      await call("Q.PUTMANY", queue, ...Array(count).fill(["MESSAGE", "{}"]).flat());
      const leases = await call("Q.GET", queue, "COUNT", Math.round(pace * 1.1));
      await call("Q.ACK", queue, ...leases.map((lease) => lease[1]));
    }
    await sleep(250);
  }
}

async function open(browser, url, options = {}) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 860 }, ...options });
  page.setDefaultTimeout(20_000);
  page.on("pageerror", fail);
  page.on("dialog", () => fail(new Error("a payload ran as a script")));
  page.on("console", (message) => /Content Security Policy|Trusted/.test(message.text()) && fail(new Error(message.text())));
  page.on("request", (request) => /^(blob:)?http:\/\/127\.0\.0\.1:/.test(request.url()) || fail(new Error(`it asked for ${request.url()}`)));
  await page.goto(url);
  const click = (name, role = "button", within = page) => within.getByRole(role, { name, exact: true }).last().click();
  return {
    page,
    click,
    confirm: (name) => click(name, "button", page.getByRole("dialog").last()),
    see: (text) => page.getByText(text).first().waitFor(),
    go: (hash) => page.goto(url + hash),
    async picture(name) {
      await page.waitForFunction(() => !document.querySelector("[aria-busy]"));
      assert(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${name} is wider than the screen`);
      await page.screenshot({ path: path.join(pictures, `${name}.png`) });
    },
    async logIn(user, password = "sesame") {
      await page.getByLabel("User").fill(user);
      await page.getByLabel("Password").fill(password);
      await page.keyboard.press("Enter");
    },
  };
}

async function lookAround({ page, see, go, picture, logIn, click }) {
  await logIn("ops", "wrong");
  await see("Wrong password");
  await picture("login");
  await logIn("ops");
  await see("queues are stuck.");
  const causes = await page.locator("tr.stuck .badge").allInnerTexts();
  assert.deepEqual([causes[0], causes.at(-1)], ["Full", "Paused"]);
  await picture("queues");

  await page.keyboard.press("/");
  await page.keyboard.type("webh");
  await page.getByRole("link", { name: "orders" }).waitFor({ state: "detached" });
  await page.getByRole("link", { name: "webhooks" }).focus();
  await sleep(2500);
  await page.keyboard.press("Enter");
  await see("connection timed out");
  await picture("dead-letters");
  await page.locator("tbody button").first().press("Enter");
  await see("90071992547409100");
  await picture("message");
  await page.keyboard.press("Escape");
  await click("Tenants", "link");
  await see("globex");
  await picture("tenants");

  await go("#queue?name=reports");
  await see(`${MARKUP}\\u202e`);
  await page.locator("tbody button").last().click();
  await see("89 50 4e 47 00 ff  ");
  await picture("binary");
  const [download] = await Promise.all([page.waitForEvent("download"), click("Download")]);
  assert.deepEqual([...fs.readFileSync(await download.path())], [0x89, 0x50, 0x4e, 0x47, 0, 255]);
  for (const [hash, text, name] of [
    ["#queue?name=reports&tab=consumers", MARKUP, "consumers"],
    ["#streams", "audit", "streams"],
    ["#stream?name=audit", "indexer", "stream"],
    ["#schedules", "Europe/Paris", "schedules"],
    ["#queue?name=nope", "does not exist", "missing"],
  ]) {
    await go(hash);
    await see(text);
    assert.equal(await page.locator("main img").count(), 0);
    await picture(name);
  }
}

async function operate({ page, see, go, picture, click, confirm }, call) {
  const count = async (queue, state) => ((stats) => stats[stats.indexOf(state) + 1] ?? stats[state])(await call("Q.STATS", queue));
  await go("#queue?name=webhooks&tab=dead");
  await page.locator("tbody button").first().click();
  await click("Edit and replay…");
  await page.getByRole("textbox", { name: "Payload" }).fill("mended");
  await confirm("Replay");
  await see("Replayed as");
  assert.equal((await call("Q.PEEK", "webhooks"))[0][3], "mended");

  await click("410 Gone", "link");
  await see("With every dead letter that matches");
  await click("Discard…");
  await picture("question");
  await page.keyboard.press("Enter");
  assert.equal(await count("webhooks", "dead"), 119);
  await click("Discard…");
  await confirm("Discard");
  await see("Discarded 29 messages.");
  await click("Clear", "link");
  await see("With all 90 dead letters");
  await page.locator("tbody input").first().check();
  await see("With 1 selected");
  await click("Move…");
  await page.getByLabel("To the queue").fill("retries");
  await confirm("Move");
  await see("Moved 1 message.");
  await see("With all 89 dead letters");
  await click("Redrive…");
  await confirm("Redrive");
  await see("No message has died.");
  assert.deepEqual([await count("webhooks", "ready"), await count("retries", "ready")], [90, 1]);

  await go("#queue?name=retries");
  await see("With all 1 message");
  await click("Cancel…");
  await confirm("Cancel for good");
  await see("The queue is empty.");
  await go("#queue?name=thumbnails&tab=settings");
  await page.locator("[name=rate_limit]").fill("fast");
  await click("Save…");
  await see("Write “Rate” like");
  await picture("settings");
  await page.locator("[name=rate_limit]").fill("500/5m");
  await click("Save…");
  await confirm("Change");
  await see("Changed the settings.");
  assert.match(JSON.stringify(await call("Q.SETTINGS", "thumbnails")), /"rate_limit".500,"rate_limit_ms".300000/);
  await click("Resume");
  await see("Resumed thumbnails.");
  for (const [verb, done] of [["Purge", "Purged 80 messages."], ["Drop", "Dropped thumbnails"]]) {
    await click(`${verb}…`);
    await page.getByLabel("Type the queue's name").fill("thumbnails");
    await confirm(verb);
    await see(done);
  }
  assert(!(await call("Q.LIST")).includes("thumbnails"));
}

async function onAPhone({ page, see, go, picture, logIn, click }) {
  await logIn("viewer");
  await see("2 queues");
  assert.deepEqual((await page.locator("tbody a").allInnerTexts()).sort(), ["reports", "retries"]);
  await picture("phone-queues");
  await go("#queue?name=reports");
  await page.locator("tbody button").first().scrollIntoViewIfNeeded();
  await picture("phone-queue");
  await page.locator("tbody button").first().click();
  await see("Download");
  assert.equal(await page.getByRole("button", { name: /Pause|Purge|Discard|Cancel/ }).count(), 0);
  await picture("phone-message");
  await go("#queue?name=orders");
  await see("has no right");
  await click("Log out");
  await page.getByLabel("Password").waitFor();
}

async function withNoPassword(browser) {
  const { server, addr, url } = await serve("open");
  const own = await open(browser, url);
  await own.see("There are no queues");
  await own.picture("empty");
  const command = (...words) => execFileSync(leaseq, [...words, "--addr", addr], { encoding: "utf8" });
  command("declare", "jobs");
  command("put", "jobs", "secret");

  const site = http.createServer((_, response) => response.end("another site")).listen(0, "127.0.0.1");
  await once(site, "listening");
  const other = await open(browser, `http://127.0.0.1:${site.address().port}/`);
  const outcomes = await other.page.evaluate(async ([url, addr]) => {
    const purge = { method: "POST", body: '{"name":"jobs","change":"purge"}' };
    const tries = [
      fetch(`${url}api/messages?name=jobs`),
      fetch(`${url}api/change`, { ...purge, headers: { "Content-Type": "application/json" } }),
      fetch(`${url}api/change`, { ...purge, mode: "no-cors" }),
      fetch(`http://${addr}/`, { method: "POST", mode: "no-cors", body: "*2\r\n$7\r\nQ.PURGE\r\n$4\r\njobs\r\n" }),
    ];
    return Promise.all(tries.map((it) => it.then((response) => response.text(), () => "")));
  }, [url, addr]);
  assert.deepEqual(outcomes, ["", "", "", ""]);
  assert.match(command("peek", "jobs"), /secret/);

  await own.page.bringToFront();
  await own.page.getByRole("link", { name: "jobs" }).waitFor();
  server.kill();
  await own.see("The server does not answer.");
  await own.picture("away");
}

async function main() {
  const entry = (...words) => execFileSync(leaseq, ["passwd", ...words], { input: "sesame" });
  fs.writeFileSync(path.join(work, "users"), entry("ops", "admin:*") + entry("viewer", "read:re*"));
  const { addr, url } = await serve("data", "--users", path.join(work, "users"));
  const client = new Redis(`redis://ops:sesame@${addr}`);
  const call = (...words) => client.call(...words);
  const executablePath = execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  const browser = await chromium.launch({ executablePath, args: ["--disable-background-networking"] });
  await fill(call);
  // The survey takes its samples more often while a page is open.
  await (await open(browser, url)).logIn("ops");
  const busy = new AbortController();
  const flowing = traffic(call, busy.signal).catch(fail);
  await sleep(trafficSeconds * 1000);

  const admin = await open(browser, url);
  await lookAround(admin);
  busy.abort();
  await flowing;
  await operate(admin, call);
  await onAPhone(await open(browser, url, { viewport: { width: 375, height: 740 }, colorScheme: "dark" }));
  await withNoPassword(browser);
  await browser.close();
  console.log("dashboard: ok");
}

function finish(code) {
  servers.forEach((server) => server.kill("SIGKILL"));
  fs.rmSync(work, { recursive: true, force: true, maxRetries: 5 });
  process.exit(code);
}

function fail(error) {
  console.error(error);
  finish(1);
}

main().then(() => finish(0), fail);
