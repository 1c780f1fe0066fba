// Navigation, the controls of the current photo, and the keyboard.

// The JSON script element and the thumbnail button of each photo that has loaded.
const photos = [];
const parseRecord = (index) => JSON.parse(photos[index].block.textContent);
const choices = new ChoiceStore(), stage = new Stage(), saveBar = new SaveBar(choices, parseRecord);
const exposureTables = Uint8Array.from(atob(pageData.exposure.tables), (byte) => byte.charCodeAt(0));
const formatExposure = (ev) => `${ev < 0 ? "−" : "+"}${Math.abs(ev).toFixed(1)}`;
let currentIndex = 0, currentRecord = null, variantIndex = 0, showsOnlyPicks = false;

const getVariant = () => pageData.variants[variantIndex];
const isPickedWith = (variant) => !!variant.chain && choices.getChoice(currentIndex).pick?.chain === variant.chain;

// Shows the photo at `index`, with the chain that it is picked with, if any.
function selectPhoto(index) {
  photos[currentIndex].button.ariaCurrent = false;
  currentIndex = index;
  currentRecord = parseRecord(index);
  photos[index].button.ariaCurrent = true;
  const { offsetLeft, offsetWidth } = photos[index].button;
  $("strip").scrollLeft = offsetLeft + (offsetWidth - $("strip").clientWidth) / 2;
  const pickedIndex = pageData.variants.findIndex(isPickedWith);
  selectVariant(pickedIndex < 0 ? variantIndex : pickedIndex);
}

function selectVariant(index) {
  variantIndex = (index + pageData.variants.length) % pageData.variants.length;
  const { name, failure } = currentRecord;
  $("name").textContent = $("name").title = name;
  $("position").textContent = `${currentIndex + 1} / ${pageData.storageKeys.length}`;
  $("failure").textContent = failure;
  $("failure").hidden = !failure;
  for (const element of document.querySelectorAll("#stage, aside > *")) element.hidden = !!failure;
  if (!failure) {
    showImages(currentRecord);
    showFacts(currentRecord);
  }
  updateControls();
}

function showImages({ before, results, window: [left, , right] }) {
  const after = results[variantIndex].view ? results[variantIndex] : before;
  stage.showImages(currentRecord, before, after);
  for (const [id, urls] of Object.entries({ before, after })) {
    const image = $(`detail-${id}`).firstChild;
    image.src = urls.detail;
    image.style.setProperty("--pixel-count", right - left);
  }
}

function showFacts({ before, results, size }) {
  const result = results[variantIndex], inputFacts = new Map(before.facts);
  const facts = [
    ...result.facts.map(([name, text]) => [name, inputFacts.has(name) ? `${inputFacts.get(name)} → ${text}` : text]),
    ["size", size.join(" × ")],
    ...(result.seconds === null ? [] : [["time", `${result.seconds.toFixed(2)} s`]]),
  ];
  $("facts").replaceChildren(...facts.flatMap(([name, text]) => [
    createElement("dt", { textContent: name }), createElement("dd", { textContent: text }),
  ]));
}

function showExposure(ev) {
  const offset = 256 * Math.round((ev + pageData.exposure.max) / pageData.exposure.step);
  // The filter truncates to 8 bits, so add a quarter of a level.
  const values = Array.from(exposureTables.subarray(offset, offset + 256), (level) => (level + 0.25) / 255);
  for (const channel of $("exposure-curve").children) channel.setAttribute("tableValues", values.join(" "));
  document.body.classList.toggle("has-exposure", ev !== 0);
  $("exposure").value = ev;
  $("exposure").ariaValueText = $("reset-exposure").textContent = `${formatExposure(ev)} EV`;
  if (currentRecord.failure) return;
  const isChanged = currentRecord.results[variantIndex].view || ev;
  const labels = getVariant().chain
    ? { before: "Before", after: isChanged ? "After" : "Unchanged" }
    : { before: currentRecord.name, after: getVariant().label + (isChanged ? "" : " (identical)") };
  for (const [id, label] of Object.entries(labels)) {
    $(id).querySelector(".tag").textContent = $(id).querySelector("img").alt = label;
    $(`detail-${id}`).lastChild.textContent = $(`detail-${id}`).firstChild.alt = `${label}, 100%`;
  }
}

function updateThumbnail({ button }, index) {
  const { pick } = choices.getChoice(index), ev = pick && choices.getExposure(index, pick);
  const badge = pick ? `★${ev ? ` ${formatExposure(ev)}` : ""}` : "";
  if (button.dataset.badge !== badge) button.dataset.badge = badge;
  button.hidden = showsOnlyPicks && !pick;
}

function updateControls() {
  if (!currentRecord) return;
  const variant = getVariant(), { pick } = choices.getChoice(currentIndex);
  const hasPicks = choices.listPickedIndices().length > 0;
  showsOnlyPicks &&= hasPicks;
  photos.forEach(updateThumbnail);
  showExposure(choices.getExposure(currentIndex, variant));
  $("exposure").disabled = $("reset-exposure").disabled = !variant.exposurePrefix || !!currentRecord.failure;
  $("pick").ariaPressed = isPickedWith(variant);
  $("pick").disabled = !variant.chain || (!!currentRecord.failure && !isPickedWith(variant));
  $("pick").textContent = isPickedWith(variant) ? "★ Picked" : pick ? "☆ Pick instead" : "☆ Pick";
  $("filter").ariaPressed = showsOnlyPicks;
  $("filter").disabled = !hasPicks;
  updateNavigation();
  pageData.variants.forEach((item, index) => {
    $("variants").children[index].ariaPressed = index === variantIndex;
    $("variants").children[index].textContent = item.label + (isPickedWith(item) ? " ★" : "");
  });
  $("absent-pick").hidden = !pick || pageData.variants.some(isPickedWith);
  $("absent-pick").textContent = `★ Picked on another page with ${pick?.label}`;
  saveBar.updateView();
}

function updateNavigation() {
  $("previous").disabled = !listVisibleIndices(-1).length;
  $("next").disabled = !listVisibleIndices(1).length;
}

// Returns the indices of the visible thumbnails in `direction`, nearest to the current one first.
function listVisibleIndices(direction) {
  const indices = [...photos.keys()]
    .filter((index) => !photos[index].button.hidden && (index - currentIndex) * direction > 0);
  return direction < 0 ? indices.reverse() : indices;
}

// Moves the selection by `count` visible thumbnails, clamped to the first and the last.
function moveSelection(count) {
  const indices = listVisibleIndices(count);
  if (indices.length) selectPhoto(indices[Math.min(Math.abs(count), indices.length) - 1]);
}

function togglePick() {
  choices.updateChoice(currentIndex, { pick: isPickedWith(getVariant()) ? null : getVariant() });
  updateControls();
}

// Stores `ev` for the current photo and chain, and picks a photo that is not yet picked.
function setExposure(ev) {
  if ($("exposure").disabled) return;
  const variant = getVariant(), { pick, exposures } = choices.getChoice(currentIndex);
  const { max } = pageData.exposure, rounded = Number(clamp(ev, -max, max).toFixed(1));
  choices.updateChoice(currentIndex, {
    exposures: { ...exposures, [variant.chain]: rounded },
    pick: pick ?? (rounded ? variant : null),
  });
  updateControls();
}

function toggleFilter() {
  showsOnlyPicks = !showsOnlyPicks;
  updateControls();
  if (photos[currentIndex].button.hidden) moveSelection(listVisibleIndices(1).length ? 1 : -1);
}

function synchroniseChoices() {
  choices.readStorage();
  updateControls();
}

const releaseHold = () => delete $("stage").dataset.hold;
const clickOnce = (id) => (event) => event.repeat || $(id).click();
const panOr = (x, y, action) => (event) => (event.shiftKey ? stage.panBy(100 * x, 100 * y) : action());
const keyHandlers = {
  arrowleft: panOr(-1, 0, () => moveSelection(-1)),
  arrowright: panOr(1, 0, () => moveSelection(1)),
  arrowup: panOr(0, -1, () => selectVariant(variantIndex - 1)),
  arrowdown: panOr(0, 1, () => selectVariant(variantIndex + 1)),
  pageup: () => moveSelection(-10),
  pagedown: () => moveSelection(10),
  home: () => moveSelection(-Infinity),
  end: () => moveSelection(Infinity),
  " ": clickOnce("pick"),
  f: clickOnce("filter"),
  s: clickOnce("save"),
  z: clickOnce("zoom"),
  b: () => { $("stage").dataset.hold = "before"; },
  a: () => { $("stage").dataset.hold = "after"; },
  ",": () => stage.moveDividerBy(-5),
  ".": () => stage.moveDividerBy(5),
  "[": () => setExposure($("exposure").valueAsNumber - pageData.exposure.step),
  "]": () => setExposure($("exposure").valueAsNumber + pageData.exposure.step),
  0: () => setExposure(0),
  "-": () => $("zoom-out").click(),
  "+": () => $("zoom-in").click(),
  "=": () => $("zoom-in").click(),
  escape: () => document.activeElement.blur(),
};
addEventListener("keydown", (event) => {
  const action = keyHandlers[event.key.toLowerCase()];
  const hasModifier = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
  const isControlKey = /^( |Arrow.+|Page.+|Home|End)$/.test(event.key);
  if (!action || !photos.length || hasModifier || (isControlKey && event.target.matches("button, input"))) return;
  event.preventDefault();
  action(event);
});
addEventListener("keyup", (event) => /^[ab]$/i.test(event.key) && releaseHold());
addEventListener("blur", releaseHold);
// A clicked button takes no focus, so that Space and the arrows still act on the photo afterwards.
addEventListener("mousedown", (event) => {
  if (!event.target.closest("button, #stage")) return;
  event.preventDefault();
  document.activeElement.blur();
});
for (const type of ["storage", "focus", "load"]) addEventListener(type, synchroniseChoices);

Object.assign($("exposure"), { min: -pageData.exposure.max, max: pageData.exposure.max, step: pageData.exposure.step });
$("exposure").oninput = () => showExposure($("exposure").valueAsNumber);
$("exposure").onchange = () => setExposure($("exposure").valueAsNumber);
$("reset-exposure").onclick = () => setExposure(0);
$("previous").onclick = () => moveSelection(-1);
$("next").onclick = () => moveSelection(1);
$("pick").onclick = togglePick;
$("filter").onclick = toggleFilter;
$("zoom").onclick = () => stage.toggleZoom();
$("zoom-in").onclick = () => stage.zoomBy(Math.SQRT2);
$("zoom-out").onclick = () => stage.zoomBy(Math.SQRT1_2);
$("detail-before").onclick = $("detail-after").onclick = () => stage.zoomToDetail();

// Decodes each thumbnail lazily, when it is within 600 pixels of the strip's viewport.
const thumbnailObserver = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    const { name, thumbnail } = parseRecord(target.value);
    target.title = name;
    if (thumbnail) target.style.backgroundImage = `url(${thumbnail})`;
    else target.classList.add("failed");
    thumbnailObserver.unobserve(target);
  }
}, { root: $("strip"), rootMargin: "0px 600px" });

// A JSON block has loaded completely once the newline after it is in the DOM.
let lastBlock = document.currentScript;
function registerLoadedPhotos() {
  while (lastBlock.nextElementSibling?.nextSibling) {
    const index = photos.length;
    const button = createElement("button", { value: index, tabIndex: -1, onclick: () => selectPhoto(index) });
    lastBlock = lastBlock.nextElementSibling;
    photos.push({ block: lastBlock, button });
    updateThumbnail(photos[index], index);
    $("strip").append(button);
    thumbnailObserver.observe(button);
    if (!index) selectPhoto(0);
  }
  updateNavigation();
}

document.title = `${pageData.title} – lle compare`;
document.body.classList.toggle("no-chains", !pageData.variants.some((variant) => variant.chain));
$("notes").textContent = pageData.notes.join("\n");
$("variant-keys").hidden = pageData.variants.length < 2;
$("strip").hidden = pageData.storageKeys.length < 2;
$("variants").append(
  ...pageData.variants.map((_, index) => createElement("button", { onclick: () => selectVariant(index) })),
  createElement("span", { id: "absent-pick", hidden: true }),
);
choices.readStorage();
new MutationObserver(registerLoadedPhotos).observe(document.body, { childList: true });
