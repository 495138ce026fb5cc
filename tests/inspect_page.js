// Measures a report as the browser has drawn it, and adds the results to the page as JSON.

const canvas = document.createElement("canvas").getContext("2d", { willReadFrequently: true });

// The relative luminance of any CSS colour, as WCAG defines it.
function luminance(colour) {
  canvas.fillStyle = colour;
  canvas.fillRect(0, 0, 1, 1);
  const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map((byte) =>
    byte <= 10 ? byte / 255 / 12.92 : ((byte / 255 + 0.055) / 1.055) ** 2.4,
  );
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
}

function contrast(tile) {
  const text = luminance(getComputedStyle(tile.firstElementChild).color) + 0.05;
  const ground = luminance(getComputedStyle(tile).backgroundColor) + 0.05;
  return Math.max(text / ground, ground / text);
}

function area(element) {
  const box = element.getBoundingClientRect();
  return box.width * box.height;
}

// Whether the pointer finds something else in the middle of a tile that is large enough to point at.
function isCovered(tile) {
  const { x, y, width, height } = tile.getBoundingClientRect();
  const found = document.elementFromPoint(x + width / 2, y + height / 2);
  return Math.min(width, height) > 3 && found?.closest(".tile") !== tile;
}

function inspectMap(label) {
  label.click();
  const visible = [...document.querySelectorAll(".map")].filter((map) => area(map) > 0);
  const map = visible[0];
  map.scrollIntoView();
  const tiles = [...map.querySelectorAll(".tile")];
  const bytes = tiles.reduce((sum, tile) => sum + Number(tile.dataset.bytes), 0);
  const areaError = (tile) => Math.abs(area(tile) / area(map) - tile.dataset.bytes / bytes);
  return {
    visibleMaps: visible.length,
    tiles: tiles.length,
    worstAreaError: Math.max(...tiles.map(areaError)),
    coveredTiles: tiles.filter(isCovered).length,
    leastContrast: Math.min(...tiles.map(contrast)),
    deadLinks: tiles.filter((tile) => tile.hash && !document.querySelector(tile.hash)).length,
  };
}

const output = document.createElement("output");
output.textContent = JSON.stringify({
  isDark: luminance(getComputedStyle(document.body).color) > 0.5,
  fetched: document.querySelectorAll("[src], link").length,
  images: document.images.length,
  scrollsSideways: document.documentElement.scrollWidth > document.documentElement.clientWidth,
  maps: [...document.querySelectorAll(".maps label")].map(inspectMap),
});
document.body.append(output);
