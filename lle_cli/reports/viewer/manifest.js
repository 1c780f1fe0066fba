// Saves the picks as a manifest for `lle run`, and shows the command that runs it.

class SaveBar {
  #choices;
  #readRecord;
  // The JSON of #listPicks() when the manifest was last saved.
  #savedPicks = null;

  // `readRecord` returns the record of the photo at an index.
  constructor(choices, readRecord) {
    this.#choices = choices;
    this.#readRecord = readRecord;
    $("save").onclick = () => this.#saveManifest();
    $("copy").onclick = () => this.#copyCommand();
  }

  updateView() {
    const picks = this.#listPicks(), isSaved = JSON.stringify(picks) === this.#savedPicks;
    $("save").disabled = !picks.length;
    $("save").textContent = `Save ${picks.length} pick${picks.length === 1 ? "" : "s"}`;
    $("command-row").hidden = !isSaved;
    $("save-status").textContent =
      isSaved ? "To write the files, run this where you ran lle compare:"
      : !picks.length ? "Pick a photo, or adjust its exposure."
      : this.#savedPicks ? "The picks have changed. Save again for a new command."
      : "Save to get the command that writes the files.";
  }

  // Returns the index of each picked photo, with its chain including the exposure.
  #listPicks() {
    return this.#choices.listPickedIndices().map((index) => {
      const { pick } = this.#choices.getChoice(index), exposure = this.#choices.getExposure(index, pick);
      return { index, chain: exposure ? pick.exposurePrefix + exposure : pick.chain };
    });
  }

  #saveManifest() {
    if (document.readyState === "loading") {
      return addEventListener("DOMContentLoaded", () => this.#saveManifest());
    }
    this.#choices.readStorage();
    const picks = this.#listPicks();
    const text = picks.map(({ index, chain }) => {
      const { path, outputName } = this.#readRecord(index);
      // With `name`, an output stays where it is when a later pick has the same file name.
      return `${JSON.stringify({ input: path, chain, name: outputName })}\n`;
    }).join("");
    // Named by content: a browser renames a second picks.jsonl, and the command would run the first.
    const fileName = `picks-${computeHash(text)}.jsonl`;
    const url = URL.createObjectURL(new Blob([text], { type: "application/jsonl" }));
    createElement("a", { href: url, download: fileName }).click();
    this.#savedPicks = JSON.stringify(picks);
    $("command").textContent = `lle run --manifest ~/Downloads/${fileName} ${pageData.runArguments}`;
    $("copy").textContent = "Copy";
    this.updateView();
  }

  async #copyCommand() {
    try {
      await navigator.clipboard.writeText($("command").textContent);
      $("copy").textContent = "Copied";
    } catch {
      // A page that is served over plain HTTP has no navigator.clipboard.
      getSelection().selectAllChildren($("command"));
      $("copy").textContent = document.execCommand("copy") ? "Copied" : "Selected";
    }
  }
}

// Returns the 32-bit FNV-1a hash of `text` in base 36. crypto.subtle needs a secure context.
function computeHash(text) {
  let hash = 0x811c9dc5;
  for (const character of text) hash = Math.imul(hash ^ character.codePointAt(0), 0x01000193);
  return (hash >>> 0).toString(36);
}
