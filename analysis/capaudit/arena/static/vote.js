// The voter's page. The server holds the state; this module renders it and posts choices.
import { openZoom } from "./zoom.js";

// The second half of a double click or tap must not apply to the next battle.
const DEBOUNCE_MS = 400;
const RETRY_DELAY_MS = 1500;
const TIMEOUT_MS = 15000;
// A caption counts as seen once about four of its lines have been visible.
const MIN_VISIBLE_PIXELS = 96;

const getElement = (id) => document.getElementById(id);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const formatCount = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const choiceButtons = [...document.querySelectorAll("[data-choice]")];
const getChoiceLabel = (choice) =>
  document.querySelector(`[data-choice=${choice}] span`).textContent;

let voterState;
// The display state of the current battle: isDebounced, hasImage and hasSeenBoth.
let display = {};

// Requests are idempotent, so one without a response is retried indefinitely.
async function postWithRetry(action, body) {
  for (;;) {
    try {
      const response = await fetch(action, {
        method: "POST",
        headers: { "Content-Type": "application/json" },
        body: JSON.stringify(body),
        signal: AbortSignal.timeout(TIMEOUT_MS),
      });
      if (response.status < 500) return { status: response.status, text: await response.text() };
    } catch {
      // No connection: handled like a server error.
    }
    getElement("error").textContent =
      "The server is not responding. Retrying; keep this page open.";
    await sleep(RETRY_DELAY_MS);
  }
}

// Unlike a disabled button, one with aria-disabled stays focusable for screen readers.
function setEnabled(button, isEnabled) {
  button.setAttribute("aria-disabled", String(!isEnabled));
}

// Skip and Undo need no image. A verdict needs the image and both captions to have been visible.
function updateButtons() {
  const { isDebounced, hasImage, hasSeenBoth } = display;
  for (const button of choiceButtons) {
    const canVote = button.dataset.choice === "skip" || (hasImage && hasSeenBoth);
    setEnabled(button, Boolean(isDebounced && voterState.battle && canVote));
  }
  setEnabled(getElement("undo"), Boolean(isDebounced && voterState.undoable));
  setEnabled(getElement("enlarge"), Boolean(hasImage));
}

function checkSecondCaptionVisible() {
  if (!display.hasImage) return;
  const { top, height } = getElement("right").getBoundingClientRect();
  const footerTop = document.querySelector("footer").getBoundingClientRect().top;
  const visibleBottom = Math.min(innerHeight, footerTop);
  display.hasSeenBoth ||= top + Math.min(height, MIN_VISIBLE_PIXELS) <= visibleBottom + 1;
  getElement("scroll-hint").hidden = display.hasSeenBoth;
  updateButtons();
}

async function loadImage(battle, battleDisplay) {
  getElement("image").hidden = true;
  getElement("image-note").textContent = "Loading the image…";
  getElement("image").src = `image/${battle.id}`;
  battleDisplay.hasImage = await getElement("image").decode().then(() => true, () => false);
  if (battleDisplay !== display) return;
  getElement("image").hidden = !battleDisplay.hasImage;
  getElement("image-note").textContent =
    battleDisplay.hasImage ? "" : "The image did not load. Reload, or skip.";
  checkSecondCaptionVisible();
}

async function renderBattle() {
  const { battle, voter, battle_count: battleCount, vote_count: voteCount } = voterState;
  display = {};
  const battleDisplay = display;
  getElement("battle").hidden = getElement("choices").hidden = !battle;
  getElement("finished").hidden = Boolean(battle);
  getElement("scroll-hint").hidden = true;
  getElement("progress").textContent = `${voter} · ${formatCount(voteCount, "vote")}`;
  getElement("battle-count").textContent =
    `· ${formatCount(battleCount, "battle")} in all. Stop whenever you like.`;
  if (battle) {
    getElement("left").textContent = battle.left;
    getElement("right").textContent = battle.right;
    getElement("battle").dataset.id = battle.id;
    loadImage(battle, battleDisplay);
  }
  scrollTo(0, 0);
  await sleep(DEBOUNCE_MS);
  battleDisplay.isDebounced = true;
  updateButtons();
}

// Page Down then moves by the visible height between the image and the choices.
function updateScrollPadding() {
  const image = getElement("enlarge").getBoundingClientRect();
  const caption = getElement("left").getBoundingClientRect();
  const getStickyHeight = (element, isOverlapping = true) => {
    const isSticky = getComputedStyle(element).position === "sticky";
    return `${isOverlapping && isSticky ? element.offsetHeight : 0}px`;
  };
  const { style } = document.documentElement;
  style.scrollPaddingTop = getStickyHeight(getElement("enlarge"), image.right > caption.left);
  style.scrollPaddingBottom = getStickyHeight(document.querySelector("footer"));
}

async function submitAction(action, body, confirmation) {
  display.isDebounced = false;
  updateButtons();
  const { status, text } = await postWithRetry(action, body);
  if (status !== 200 && status !== 409) {
    getElement("error").textContent = text;
    return;
  }
  getElement("error").textContent =
    status === 409 ? "That battle has changed in another window, or was withdrawn." : "";
  getElement("status").textContent = status === 200 ? confirmation : "";
  const isFirstLoad = !voterState;
  voterState = JSON.parse(text);
  // On a small screen, collapse the guidelines after the first vote.
  const voteCount = voterState.vote_count;
  const isSmallScreen = matchMedia("(width < 68rem)").matches;
  if (isSmallScreen && voteCount && (isFirstLoad || voteCount === 1)) {
    getElement("guidelines").open = false;
  }
  renderBattle();
  // Move a screen reader to the top of the new content.
  if (!isFirstLoad) {
    const heading = document.querySelector("main > :is(div, section):not([hidden]) h2");
    heading.focus({ preventScroll: true });
  }
}

function addClickHandler(button, action) {
  button.addEventListener("click", (event) => {
    if (event.detail < 2 && button.getAttribute("aria-disabled") === "false") action();
  });
}

for (const button of choiceButtons) {
  const { choice } = button.dataset;
  addClickHandler(button, () => {
    const { id, turn } = voterState.battle;
    const confirmation = `Vote ${voterState.vote_count + 1} saved: ${getChoiceLabel(choice)}.`;
    submitAction("vote", { battle: id, turn, choice }, confirmation);
  });
}
addClickHandler(getElement("undo"), () => {
  const { undoable } = voterState;
  submitAction("undo", undoable, `Undone: ${getChoiceLabel(undoable.choice)}. Vote again.`);
});
addClickHandler(getElement("enlarge"), () => openZoom(getElement("image").src));

addEventListener("scroll", checkSecondCaptionVisible);
const resizeObserver = new ResizeObserver(() => {
  updateScrollPadding();
  checkSecondCaptionVisible();
});
for (const element of document.querySelectorAll("body, #enlarge, footer")) {
  resizeObserver.observe(element);
}

for (const button of document.querySelectorAll("[data-keys]")) {
  button.setAttribute("aria-keyshortcuts", button.dataset.keys);
}
document.addEventListener("keydown", (event) => {
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  // Shift with an arrow selects text.
  if (event.shiftKey && event.key.startsWith("Arrow")) return;
  if (!getElement("shortcuts").checked) return;
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const button = [...document.querySelectorAll("[data-keys]")].find(
    (candidate) =>
      candidate.dataset.keys.split(" ").includes(key) &&
      getElement("zoom").contains(candidate) === getElement("zoom").open &&
      !candidate.closest("[hidden]"),
  );
  if (button) {
    event.preventDefault();
    button.click();
  }
});

submitAction("next", {}, "");
