// Draws the command's board, and carries a wallet's answers back. The command checks them all.

/**
 * @typedef {object} Card
 * @property {string} title
 * @property {string} words
 * @property {string[]} effects
 * @property {[string, string][]} facts
 * @property {string} signer
 * @property {string} validUntil
 * @property {string} xdr
 * @property {string} link
 * @property {keyof typeof STATUS} status
 * @property {string | null} hash
 *
 * @typedef {object} Board
 * @property {number} version
 * @property {string} network
 * @property {string} passphrase
 * @property {boolean} isRealMoney
 * @property {boolean} wantsAccount
 * @property {boolean} isCancelled
 * @property {Card[]} cards
 * @property {{succeeded: boolean, message: string} | null} outcome
 */

const STATUS = {
  waiting: "Waiting for you",
  signed: "Signed",
  landed: "Done",
  withdrawn: "Not signed",
};

/** Words for the owner, as opposed to a fault of the browser's. */
class Problem extends Error {}

/**
 * @template {Element} T
 * @param {ParentNode} parent
 * @param {string} selector
 * @param {new () => T} kind
 */
function find(parent, selector, kind) {
  const element = parent.querySelector(selector);
  if (!(element instanceof kind)) throw new Error(`the page has no ${selector}`);
  return element;
}

/** @type {(parent: ParentNode, selector: string) => HTMLElement} */
const part = (parent, selector) => find(parent, selector, HTMLElement);

/** @type {(tag: string, textContent: string) => HTMLElement} */
const create = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });

/** @param {string} path */
async function post(path, body = "") {
  const headers = { authorization: `Bearer ${sessionStorage.getItem("session")}` };
  const response = await fetch(`/api/${path}`, { method: "POST", headers, body });
  const text = await response.text();
  if (!response.ok) throw new Problem(text);
  return text;
}

/** @param {unknown} error */
function explain(error) {
  return error instanceof Problem ? error.message : "The command has ended. See your terminal.";
}

/**
 * @template {{error?: {message: string}}} T
 * @param {Promise<T>} call
 */
async function fromFreighter(call) {
  const answer = await call;
  if (answer.error) throw new Problem(`Freighter says: ${answer.error.message}`);
  return answer;
}

/** @param {Board} board */
async function connectFreighter(board) {
  const api = window.freighterApi;
  if (!api) {
    throw new Problem("Freighter's library has not loaded. Reload this page, or use another wallet.");
  }
  if (!(await api.isConnected()).isConnected) {
    throw new Problem("Freighter is not in this browser. Install it, or use another wallet.");
  }
  const { address } = await fromFreighter(api.requestAccess());
  const { networkPassphrase } = await fromFreighter(api.getNetwork());
  if (networkPassphrase !== board.passphrase) {
    throw new Problem(`Switch Freighter to ${board.network}, and try again.`);
  }
  return { api, address };
}

/**
 * Runs `action` on a press of the button, and shows in the section why it failed.
 * @param {HTMLElement} section
 * @param {string} selector
 * @param {() => Promise<unknown>} action
 */
function onPress(section, selector, action) {
  const button = find(section, selector, HTMLButtonElement);
  const problem = part(section, ".problem");
  button.onclick = async (event) => {
    event.preventDefault();
    problem.textContent = "";
    button.disabled = true;
    await action().catch((error) => (problem.textContent = explain(error)));
    button.disabled = false;
  };
}

/** @param {Board} board */
function drawConnect(board) {
  const section = part(document, "#connect");
  const input = find(section, "input", HTMLInputElement);
  section.hidden = !board.wantsAccount;
  onPress(section, ".primary", async () => post("account", (await connectFreighter(board)).address));
  onPress(section, "form button", () => post("account", input.value));
}

/** @type {(board: Board, card: Card, place: number) => HTMLElement} */
function addCard(board, card, place) {
  const template = find(document, "#card", HTMLTemplateElement);
  const section = part(document.importNode(template.content, true), "section");
  const facts = [...card.facts, ["Valid until", new Date(card.validUntil).toLocaleString()]];
  part(section, "h2").textContent = `${place + 1}. ${card.title}`;
  part(section, ".words").textContent = card.words;
  part(section, "ul").append(...card.effects.map((effect) => create("li", effect)));
  for (const [label, value] of facts) {
    part(section, "dl").append(create("dt", label), create("dd", value));
  }
  find(section, "a", HTMLAnchorElement).href = card.link;
  const unsigned = find(section, ".unsigned", HTMLTextAreaElement);
  unsigned.value = card.xdr;
  unsigned.onfocus = () => unsigned.select();

  onPress(section, ".primary", async () => {
    const { api } = await connectFreighter(board);
    const options = { networkPassphrase: board.passphrase, address: card.signer };
    const { signedTxXdr } = await fromFreighter(api.signTransaction(card.xdr, options));
    await post(`signed/${place}`, signedTxXdr);
  });
  const pasted = find(section, ".signed", HTMLTextAreaElement);
  onPress(section, "form button", () => post(`signed/${place}`, pasted.value));

  part(document, "#cards").append(section);
  section.scrollIntoView({ block: "nearest" });
  return section;
}

/** @type {HTMLElement[]} */
const sections = [];

/** @type {(board: Board, card: Card, place: number) => void} */
function drawCard(board, card, place) {
  const section = (sections[place] ??= addCard(board, card, place));
  const status = part(section, ".status");
  if (status.textContent === STATUS[card.status]) return;
  status.textContent = STATUS[card.status];
  status.classList.toggle("good", card.status === "landed");
  part(section, ".hash").textContent = card.hash && `Transaction ${card.hash}`;
  part(section, ".actions").hidden = card.status !== "waiting";
  find(section, ".transaction", HTMLDetailsElement).open = card.status === "waiting";
}

/** @param {string} text */
function notify(text, tone = "") {
  Object.assign(part(document, "#notice"), { textContent: text, className: tone });
}

/** @param {Board} board */
function draw(board) {
  const network = part(document, "#network");
  Object.assign(network, { textContent: board.network, hidden: false });
  network.classList.toggle("bad", board.isRealMoney);
  part(document, "#mainnet").hidden = !board.isRealMoney;
  drawConnect(board);
  board.cards.forEach((card, place) => drawCard(board, card, place));

  const isAsking = board.wantsAccount || board.cards.some((card) => card.status === "waiting");
  part(document, "#cancel").hidden = !isAsking;
  if (board.outcome) notify(board.outcome.message, board.outcome.succeeded ? "good" : "bad");
  else if (board.isCancelled) notify("Cancelled. You can close this page.");
  else notify(isAsking ? "" : "Working. Keep this page open: there may be another step.");
}

async function follow() {
  const token = location.hash.slice(1);
  history.replaceState(null, "", "/");
  if (token) {
    try {
      sessionStorage.setItem("session", await post("session", token));
    } catch (error) {
      if (!sessionStorage.getItem("session")) throw error;
    }
  }
  for (let seen = 0; ; ) {
    /** @type {Board} */
    const board = JSON.parse(await post(`board/${seen}`));
    draw(board);
    if (board.outcome || board.isCancelled) return;
    seen = board.version;
  }
}

/** @param {unknown} error */
function stop(error) {
  for (const element of document.querySelectorAll("#connect, #cancel, .actions")) {
    element.setAttribute("hidden", "");
  }
  notify(explain(error));
}

// A new link differs only in its fragment, which loads nothing by itself.
addEventListener("hashchange", () => location.reload());
part(document, "#cancel").onclick = () => post("cancel").catch(stop);
follow().catch(stop);
