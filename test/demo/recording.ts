// Renders the demo's output as an animated SVG, in which each line appears at the time that it was printed.
const IMAGE_WIDTH = 1180;
const LINE_HEIGHT = 19;
const MARGIN = 16;
const HEX_COLORS = { yellow: '#d29922', red: '#ff7b72', green: '#3fb950', cyan: '#39c5cf' };

const escapeXml = (text) => text.replaceAll('&', '&amp;').replaceAll('<', '&lt;');

/** Each line is `{ elapsedSeconds, text, color }`. A viewer without animation support shows all lines. */
export function renderRecording(lines) {
  const imageHeight = lines.length * LINE_HEIGHT + 2 * MARGIN;
  const textElements = lines.map(
    ({ elapsedSeconds, text, color }, lineIndex) =>
      `<text x="${MARGIN}" y="${MARGIN + (lineIndex + 0.75) * LINE_HEIGHT}" fill="${HEX_COLORS[color] ?? '#e6edf3'}" style="animation-duration:${elapsedSeconds.toFixed(1)}s">${escapeXml(text)}</text>`,
  );
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${IMAGE_WIDTH} ${imageHeight}" font-family="monospace" font-size="13" xml:space="preserve" role="img">`,
    '<title>A recording of scripts/demo</title>',
    '<style>text{white-space:pre;animation-name:hidden}@keyframes hidden{from,to{opacity:0}}</style>',
    `<rect width="${IMAGE_WIDTH}" height="${imageHeight}" rx="6" fill="#0d1117"/>`,
    ...textElements,
    '</svg>\n',
  ].join('\n');
}
