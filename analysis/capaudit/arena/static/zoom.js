// The enlarged image. It pans by scrolling, so touch, wheel and arrow keys all work natively.
const ZOOM_FACTORS = [1, 2, 4, 8];

const getElement = (id) => document.getElementById(id);
const viewport = getElement("viewport");
const image = getElement("zoomed-image");
let level = 0;

// Zoom to `newLevel`, keeping the viewport point (x, y) fixed.
function setZoomLevel(newLevel, x = viewport.clientWidth / 2, y = viewport.clientHeight / 2) {
  const oldRect = image.getBoundingClientRect();
  level = Math.max(0, Math.min(ZOOM_FACTORS.length - 1, newLevel));
  const fitScale = Math.min(
    viewport.offsetWidth / getElement("image").naturalWidth,
    viewport.offsetHeight / getElement("image").naturalHeight,
  );
  const width = getElement("image").naturalWidth * fitScale * ZOOM_FACTORS[level];
  image.style.width = `${Math.floor(width)}px`;
  const newRect = image.getBoundingClientRect();
  viewport.scrollBy(
    newRect.left + ((x - oldRect.left) / oldRect.width) * newRect.width - x,
    newRect.top + ((y - oldRect.top) / oldRect.height) * newRect.height - y,
  );
}

export function openZoom(source) {
  image.src = source;
  getElement("zoom").showModal();
  setZoomLevel(0);
  viewport.focus();
}

getElement("zoom-in").addEventListener("click", () => setZoomLevel(level + 1));
getElement("zoom-out").addEventListener("click", () => setZoomLevel(level - 1));
image.addEventListener("click", (event) => {
  setZoomLevel((level + 1) % ZOOM_FACTORS.length, event.clientX, event.clientY);
});
