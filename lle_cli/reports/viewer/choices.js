// The pick and the exposures of each photo, in the browser's storage.
//
// A choice is { pick, exposures, modifiedAt }. `pick` is the entry of pageData.variants that the
// photo is picked with, or null, and `exposures` maps the text of a chain to EV. Each photo has its
// own storage key, so tabs never overwrite each other's changes, and a rebuilt page finds them.

class ChoiceStore {
  // history.state has a copy, because Chromium's localStorage is sometimes empty for file: URLs.
  #choices = { ...history.state?.choices };
  #keys = pageData.storageKeys.map((key) => `lle:${key}`);

  // Reads the choices in localStorage that are newer than those in memory.
  readStorage() {
    for (const key of this.#keys) {
      const stored = tryStorage(() => JSON.parse(localStorage.getItem(key)));
      if (stored?.modifiedAt > (this.#choices[key]?.modifiedAt ?? 0)) this.#choices[key] = stored;
    }
  }

  getChoice(index) {
    return this.#choices[this.#keys[index]] ?? { pick: null, exposures: {}, modifiedAt: 0 };
  }

  getExposure(index, variant) {
    return this.getChoice(index).exposures[variant.chain] ?? 0;
  }

  listPickedIndices() {
    return [...this.#keys.keys()].filter((index) => this.getChoice(index).pick);
  }

  updateChoice(index, changes) {
    const key = this.#keys[index], previous = this.getChoice(index);
    this.#choices[key] = { ...previous, ...changes, modifiedAt: Math.max(Date.now(), previous.modifiedAt + 1) };
    tryStorage(() => localStorage.setItem(key, JSON.stringify(this.#choices[key])));
    tryStorage(() => history.replaceState({ choices: this.#choices }, ""));
  }
}

// Returns the result of `operation`, or null if it throws, as storage may for file: URLs.
function tryStorage(operation) {
  try { return operation(); } catch { return null; }
}
