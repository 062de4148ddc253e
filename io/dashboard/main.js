// The bar, the login, and which page the address names.

import { get, LOGGED_OUT, logIn, logOut } from "./api.js";
import { closeAll } from "./dialog.js";
import { button, form, h, href, notice, patch } from "./dom.js";
import { failure } from "./format.js";
import { overviewPage } from "./overview.js";
import { queuePage } from "./queue.js";
import { schedulesPage } from "./schedules.js";
import { streamPage, streamsPage } from "./streams.js";

/** @type {Map<string, [section: string, build: (query: URLSearchParams, signal: AbortSignal) => HTMLElement[]]>} */
const PAGES = new Map([
  ["queue", ["", queuePage]],
  ["streams", ["streams", streamsPage]],
  ["stream", ["streams", streamPage]],
  ["schedules", ["schedules", schedulesPage]],
]);
const SECTIONS = { "": "Queues", streams: "Streams", schedules: "Schedules" };

const bar = /** @type {HTMLElement} */ (document.getElementById("bar"));
const main = /** @type {HTMLElement} */ (document.getElementById("page"));
const brand = () => h("a", { class: "brand", href: href("") }, h("img", { src: "icon.svg", alt: "", width: 24, height: 24 }), "leaseq");
let shown = new AbortController();

/** @type {(title: string) => AbortSignal} Ends the page that is shown. */
function leave(title) {
  shown.abort();
  shown = new AbortController();
  closeAll();
  document.title = `${title} · leaseq`;
  return shown.signal;
}

function showPage() {
  const [, path = "", search = ""] = /^#?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  const [[section, build], query] = [PAGES.get(path) ?? ["", overviewPage], new URLSearchParams(search)];
  const signal = leave(query.get("name") ?? new Map(Object.entries(SECTIONS)).get(section) ?? "");
  const links = Object.entries(SECTIONS).map(([key, title]) => h("a", { href: href(key), class: key === "streams" && "engine-only", "aria-current": key === section && "page" }, title));
  const account = h("div", { class: "row end" });
  bar.replaceChildren(brand(), h("nav", { "aria-label": "Sections" }, ...links), account);
  main.replaceChildren(...build(query, signal));
  main.focus({ preventScroll: true });
  const leaveSession = () => void logOut().then(showLogin, showLogin);
  // The page's own request shows any failure.
  get("session").then(({ user, is_over_store }) => {
    document.body.classList.toggle("over-store", is_over_store);
    if (user) patch(account, h("span", { class: "muted" }, user), button("Log out", leaveSession));
  }, () => {});
}

function showLogin() {
  if (main.querySelector(".login")) return;
  leave("Log in");
  const status = h("div", { role: "alert" });
  const user = h("input", { name: "user", autocomplete: "username", autocapitalize: "off", placeholder: "default" });
  const password = h("input", { name: "password", type: "password", autocomplete: "current-password", required: true });
  const submit = () => void logIn(user.value.trim(), password.value).then(showPage, (error) => patch(status, notice("red", failure(error), "")));
  const fields = [h("label", {}, "User", user), h("label", {}, "Password", password), status, h("button", { class: "primary" }, "Log in")];
  bar.replaceChildren(brand());
  main.replaceChildren(form(submit, { class: "login card stack" }, h("h1", {}, "Log in"), ...fields));
  user.focus();
}

window.addEventListener("hashchange", showPage);
window.addEventListener(LOGGED_OUT, showLogin);
document.addEventListener("keydown", (event) => {
  const box = main.querySelector("input[type=search]");
  const isTyping = event.target instanceof Element && event.target.closest("input, textarea, dialog");
  if (event.key === "/" && !isTyping && box instanceof HTMLElement) {
    event.preventDefault();
    box.focus();
  }
});
showPage();
