import { expect, test } from 'vitest';
import { fitToTerminal } from '../../../cli/printers/screen.ts';

test.each([
  ['keeps lines that fit the terminal', ['a  moving', '  pod waits'], 40, 5, ['a  moving', '  pod waits']],
  [
    'wraps a line at a word boundary and indents the continuation',
    ['  deleted at 18:12:10 UTC'],
    24,
    5,
    ['  deleted at 18:12:10', '    UTC'],
  ],
  ['keeps the first lines when there are too many', ['1', '2', '3', '4', '5'], 40, 4, ['1', '2', '(3 more lines)']],
])('%s', (_, lines, columnCount, rowCount, expected) => {
  expect(fitToTerminal(lines, columnCount, rowCount)).toEqual(expected);
});
