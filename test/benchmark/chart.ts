// Renders the drain times as an SVG bar chart, with a marker at each workload's lower bound.
import { getLowerBoundMs } from './lower-bound.ts';
import { formatRunDuration } from './report.ts';

const CHART_WIDTH = 760;
const MARGIN = { left: 150, right: 70, top: 56 };
const BAR_HEIGHT = 18;
const GROUP_SPACING = 14;
const LEGEND_ITEM_WIDTH = 110;
const BAR_COLORS = ['#0969da', '#1a7f37', '#8250df'];
const BASELINE_COLOR = '#afb8c1';
const FOREGROUND_COLOR = '#1f2328';

const renderText = (x, y, content, anchor = 'start') =>
  `<text x="${Math.round(x)}" y="${y}" text-anchor="${anchor}" fill="${FOREGROUND_COLOR}">${content}</text>`;
const renderRect = (x, y, width, height, fill, opacity = 1) =>
  `<rect x="${Math.round(x)}" y="${y}" width="${Math.round(width)}" height="${height}" fill="${fill}" opacity="${opacity}"/>`;

export function renderChart(comparisons) {
  const names = Object.keys(comparisons[0].summaries);
  const spillwayNames = names.filter((name) => name !== 'kubectl');
  const getColor = (name) =>
    name === 'kubectl' ? BASELINE_COLOR : BAR_COLORS[spillwayNames.indexOf(name) % BAR_COLORS.length];
  const durationsMs = comparisons.flatMap(({ workload, summaries }) => [
    getLowerBoundMs(workload),
    ...names.map((name) => summaries[name].durationMs),
  ]);
  const maxDurationMs = Math.max(...durationsMs.filter(Number.isFinite));
  // A run that did not finish is drawn as a translucent bar of full width.
  const getBarWidth = (durationMs) =>
    (Number.isFinite(durationMs) ? durationMs / maxDurationMs : 1) * (CHART_WIDTH - MARGIN.left - MARGIN.right);
  const groupHeight = names.length * BAR_HEIGHT;
  const chartHeight = MARGIN.top + comparisons.length * (groupHeight + GROUP_SPACING);

  const getLegendX = (index) => MARGIN.left + index * LEGEND_ITEM_WIDTH;
  const legend = [
    ...names.flatMap((name, index) => [
      renderRect(getLegendX(index), 18, 12, 12, getColor(name)),
      renderText(getLegendX(index) + 18, 29, name),
    ]),
    renderRect(getLegendX(names.length), 16, 2, 16, FOREGROUND_COLOR),
    renderText(getLegendX(names.length) + 10, 29, 'lower bound'),
  ];

  const bars = comparisons.flatMap(({ workload, summaries }, groupIndex) => {
    const groupY = MARGIN.top + groupIndex * (groupHeight + GROUP_SPACING);
    const lowerBoundX = MARGIN.left + getBarWidth(getLowerBoundMs(workload));
    return [
      renderText(MARGIN.left - 10, groupY + groupHeight / 2 + 4, workload.name, 'end'),
      ...names.flatMap((name, barIndex) => {
        const { durationMs } = summaries[name];
        const y = groupY + barIndex * BAR_HEIGHT;
        const width = getBarWidth(durationMs);
        return [
          renderRect(MARGIN.left, y, width, BAR_HEIGHT - 2, getColor(name), Number.isFinite(durationMs) ? 1 : 0.35),
          renderText(MARGIN.left + width + 6, y + 13, formatRunDuration(summaries[name])),
        ];
      }),
      renderRect(lowerBoundX - 1, groupY - 2, 2, groupHeight + 2, FOREGROUND_COLOR),
    ];
  });

  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${CHART_WIDTH} ${chartHeight}" width="${CHART_WIDTH}" font-family="sans-serif" font-size="13" role="img">`,
    '<title>Time to drain one node. Shorter is better.</title>',
    renderRect(0, 0, CHART_WIDTH, chartHeight, '#ffffff'),
    ...legend,
    ...bars,
    '</svg>\n',
  ].join('\n');
}
