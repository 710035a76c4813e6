import { expect, test } from 'vitest';
import { normalizeArguments } from '../../../cli/flags.ts';
import { createProgram } from '../../../cli/program.ts';

test.each([
  ['drain --force a', 'drain --force=true a'],
  ['drain --dry-run a', 'drain --dry-run=true a'],
  ['drain -l=role=worker', 'drain -lrole=worker'],
  ['maintain --exec --force', 'maintain --exec --force'],
  ['--context drain -v=2 --disable-compression drain a', 'drain --context drain -v2 --disable-compression=true a'],
  ['--no-surge drain n1', 'drain --no-surge n1'],
  ['--timeout 5m --by-zone -l a=b --force drain', 'drain --timeout 5m --by-zone -l a=b --force=true'],
  ['-w status', 'status -w'],
  ['--timout 5m drain n1', 'drain --timout 5m n1'],
  ['--no-serge drain n1', 'drain --no-serge n1'],
  ['drain -- --force', 'drain -- --force'],
  ['--help drain', 'drain --help'],
  ['--version', '--version'],
])('normalizes %s to %s', (commandLine, expected) => {
  expect(normalizeArguments(commandLine.split(' '), createProgram()).join(' ')).toBe(expected);
});

test('every flag of every command can precede that command, even with a value that names a command', () => {
  const program = createProgram();
  for (const command of program.commands)
    for (const { long, short, required } of command.options)
      for (const flag of [long, short].filter(Boolean)) {
        const flagArgs = required ? [flag, 'plan'] : [flag];
        expect(normalizeArguments([...flagArgs, command.name(), 'n1'], program)).toEqual(
          normalizeArguments([command.name(), ...flagArgs, 'n1'], program),
        );
      }
});
