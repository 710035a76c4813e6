import { CommanderError } from 'commander';
import { InvalidInputError } from '../functions/api/errors.ts';
import { flagProblems } from '../functions/messages/problems/cli.ts';
import { sanitizeLine } from '../functions/messages/text.ts';
import { EXIT_CODES } from './exit-codes.ts';
import { normalizeArguments } from './flags.ts';
import { createProgram } from './program.ts';

/** Commander provides its suggestion only as part of the message. */
function convertCommanderError({ message }: CommanderError): InvalidInputError {
  const [cause = '', suggestion] = message.replace(/^error: /, '').split(/\n\(Did you mean (.*)\?\)/);
  // The value of a misspelled flag may be a secret.
  return new InvalidInputError(
    flagProblems.InvalidUsage(cause.replace(/\.$/, '').replace(/^(unknown option '[^=]*)=.*'$/s, "$1'"), suggestion),
  );
}

export async function main(): Promise<void> {
  // A closed terminal or pipe must not crash the process while it restores nodes.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});
  try {
    const program = createProgram();
    await program.parseAsync(normalizeArguments(process.argv.slice(2), program), { from: 'user' });
  } catch (thrown) {
    if (thrown instanceof CommanderError && (thrown.exitCode === 0 || thrown.code === 'commander.help')) {
      process.exitCode = thrown.exitCode === 0 ? EXIT_CODES.clean : EXIT_CODES.usage;
      return;
    }
    const error = thrown instanceof CommanderError ? convertCommanderError(thrown) : (thrown as Error);
    const message = sanitizeLine(error.message, 2000);
    process.stderr.write(`spillway: ${message}\n`);
    if (process.argv.includes('--json')) console.log(JSON.stringify({ outcome: 'failed', error: message, nodes: [] }));
    // The name is compared, because the error may come from a stack's execution.
    process.exitCode = error.name === 'InvalidInput' ? EXIT_CODES.usage : EXIT_CODES.failed;
  }
}
