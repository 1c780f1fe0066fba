// The before and after images, with the divider, zoom and pan.

const MAX_SCALE = 8, HANDLE_RADIUS = 24;

class Stage {
  #width = 1;
  #height = 1;
  #viewWidth = 1;
  #detailBox = [0, 0, 0, 0];
  #layers = [];
  // Device pixels for each image pixel, or null to fit the whole image in the viewport.
  #requestedScale = null;
  // The point of the image at the centre of the stage, as fractions of its width and height.
  #centre = [0.5, 0.5];
  // The position of each pressed pointer, by its id.
  #pointers = new Map();
  #isDraggingDivider = false;

  constructor() {
    const stage = $("stage");
    stage.onpointerdown = (event) => this.#startDrag(event);
    stage.onpointermove = (event) => this.#continueDrag(event);
    stage.onlostpointercapture = (event) => this.#pointers.delete(event.pointerId);
    stage.onclick = (event) => this.#isDraggingDivider && this.#moveDividerTo(event.clientX);
    stage.ondblclick = (event) => this.toggleZoom([event.clientX, event.clientY]);
    stage.addEventListener("wheel", (event) => {
      event.preventDefault();
      // A touchpad's pinch arrives as small deltas with ctrlKey.
      const delta = event.deltaY * (event.deltaMode ? 30 : event.ctrlKey ? 4 : 1);
      this.zoomBy(2 ** clamp(-delta / 300, -1, 1), [event.clientX, event.clientY]);
    }, { passive: false });
    $("divider-slider").oninput = () => this.moveDividerBy(0);
    new ResizeObserver(() => this.#updateLayout()).observe($("viewport"));
  }

  // Shows the URLs in `before` and `after`. The zoom and the centre stay as they are.
  showImages(record, before, after) {
    [this.#width, this.#height] = record.size;
    this.#viewWidth = record.viewWidth;
    this.#detailBox = record.window;
    this.#layers = Object.entries({ before, after }).map(([id, urls]) => {
      const container = $(id).querySelector(".pixels");
      container.firstChild.src = urls.view;
      container.querySelector(".full")?.remove();
      return { container, fullUrl: urls.full };
    });
    this.#updateLayout();
  }

  moveDividerBy(percent) {
    $("divider-slider").valueAsNumber += percent;
    $("stage").style.setProperty("--split", `${$("divider-slider").value}%`);
  }

  // Multiplies the scale by `factor`. The image point at the client position `anchor` stays there.
  zoomBy(factor, anchor) {
    const previousScale = this.#getScale(), fitScale = this.#getFitScale();
    const scale = clamp(previousScale * factor, fitScale, Math.max(MAX_SCALE, 2 * fitScale));
    const box = $("stage").getBoundingClientRect();
    const offset = anchor ? [anchor[0] - box.x - box.width / 2, anchor[1] - box.y - box.height / 2] : [0, 0];
    this.#requestedScale = scale > fitScale * 1.001 ? scale : null;
    this.panBy(...offset.map((length) => length * (scale / previousScale - 1)));
  }

  // Switches between the whole image and 100%, or twice the fitted size if that is over 100%.
  toggleZoom(anchor) {
    const fitScale = this.#getFitScale();
    this.zoomBy(this.#isZoomed() ? 0 : fitScale < 0.99 ? 1 / fitScale : 2, anchor);
  }

  zoomToDetail() {
    const [left, top, right, bottom] = this.#detailBox;
    this.#centre = [(left + right) / 2 / this.#width, (top + bottom) / 2 / this.#height];
    this.#requestedScale = 1;
    $("stage").scrollIntoView({ block: "nearest" });
    this.#updateLayout();
  }

  // Moves the visible region by `x` and `y` CSS pixels.
  panBy(x, y) {
    const [width, height] = this.#getCssSize();
    this.#centre = [this.#centre[0] + x / width, this.#centre[1] + y / height];
    this.#updateLayout();
  }

  #getFitScale() {
    const { width, height } = $("viewport").getBoundingClientRect();
    return Math.max(Math.min(width / this.#width, height / this.#height), 1e-6) * devicePixelRatio;
  }

  #getScale() {
    return Math.max(this.#requestedScale ?? 0, this.#getFitScale());
  }

  #isZoomed() {
    return this.#getScale() > this.#getFitScale();
  }

  #getCssSize() {
    return [this.#width, this.#height].map((length) => length * this.#getScale() / devicePixelRatio);
  }

  #updateLayout() {
    const viewport = $("viewport").getBoundingClientRect(), imageSize = this.#getCssSize();
    const setLength = (name, length) => $("stage").style.setProperty(`--${name}`, `${length}px`);
    ["width", "height"].forEach((dimension, axis) => {
      const imageLength = imageSize[axis], stageLength = Math.min(imageLength, viewport[dimension]);
      const margin = stageLength / 2 / imageLength;
      this.#centre[axis] = clamp(this.#centre[axis], margin, 1 - margin);
      // Whole device pixels, because a fractional offset would blur the image at 100%.
      const offset = Math.round((margin - this.#centre[axis]) * imageLength * devicePixelRatio) / devicePixelRatio;
      const pixelLength = imageSize[0] / this.#width;
      setLength(`stage-${dimension}`, stageLength);
      setLength(`image-${dimension}`, imageLength);
      setLength(`image-${"xy"[axis]}`, offset);
      setLength(`detail-${"xy"[axis]}`, offset + this.#detailBox[axis] * pixelLength);
      setLength(`detail-${dimension}`, (this.#detailBox[axis + 2] - this.#detailBox[axis]) * pixelLength);
    });
    document.body.style.setProperty("--pixel-ratio", devicePixelRatio);
    $("stage").classList.toggle("zoomed", this.#isZoomed());
    $("zoom").textContent = this.#isZoomed() ? `${Math.round(100 * this.#getScale())}%` : "Fit";
    this.#updateResolution();
  }

  // Loads the full-size images once the zoom needs them, or says why the image is not sharp.
  #updateResolution() {
    const isUpscaled = this.#isZoomed() && this.#viewWidth < this.#width * Math.min(this.#getScale(), 1);
    let note = "";
    for (const layer of this.#isZoomed() ? this.#layers : []) {
      if (!layer.fullUrl) note = "Reduced copy: lle compare --full-size has every pixel";
      else if (layer.hasFailed) note = "Reduced copy: the page's _files directory is missing";
      else if (!layer.fullImage && (isUpscaled || this.#getScale() >= 0.999)) this.#loadFullImage(layer);
    }
    $("resolution-note").textContent = note;
    $("resolution-note").hidden = !note || !isUpscaled;
  }

  #loadFullImage(layer) {
    layer.fullImage = createElement("img", {
      className: "full",
      alt: "",
      onload: () => this.#layers.includes(layer) && layer.container.append(layer.fullImage),
      onerror: () => {
        layer.hasFailed = true;
        this.#updateResolution();
      },
      src: layer.fullUrl,
    });
  }

  #moveDividerTo(clientX) {
    const { left, width } = $("stage").getBoundingClientRect();
    this.moveDividerBy(100 * (clientX - left) / width - $("divider-slider").valueAsNumber);
  }

  #startDrag(event) {
    if (event.button) return;
    $("stage").setPointerCapture(event.pointerId);
    this.#pointers.set(event.pointerId, [event.clientX, event.clientY]);
    const isOnDivider = Math.abs(event.clientX - $("divider").getBoundingClientRect().x) < HANDLE_RADIUS;
    this.#isDraggingDivider = this.#pointers.size === 1 && (isOnDivider || !this.#isZoomed());
  }

  #continueDrag({ pointerId, clientX, clientY }) {
    const previous = this.#pointers.get(pointerId);
    if (!previous) return;
    this.#pointers.set(pointerId, [clientX, clientY]);
    const [, other] = [...this.#pointers].find(([id]) => id !== pointerId) ?? [];
    if (other) {
      // A pinch: scale about the other pointer, then follow the midpoint of the two.
      const measureDistance = ([x, y]) => Math.max(Math.hypot(x - other[0], y - other[1]), 1);
      const midpoint = previous.map((value, axis) => (value + other[axis]) / 2);
      this.zoomBy(measureDistance([clientX, clientY]) / measureDistance(previous), midpoint);
      this.panBy((previous[0] - clientX) / 2, (previous[1] - clientY) / 2);
    } else if (this.#isDraggingDivider) {
      this.#moveDividerTo(clientX);
    } else {
      this.panBy(previous[0] - clientX, previous[1] - clientY);
    }
  }
}
