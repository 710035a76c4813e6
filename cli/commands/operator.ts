import { systemClock } from '../../functions/api/clock.ts';
import { type Drain, getNodeLabel, isDraining } from '../../functions/api/drain-state.ts';
import { getErrorMessage, InvalidInputError, RefusedError } from '../../functions/api/errors.ts';
import { getExecutionName } from '../../functions/api/execution-ids.ts';
import { createDurationSchema, nodeTargetSchema, parseNodeTarget } from '../../functions/api/options.ts';
import { convertToMs } from '../../functions/api/policy.ts';
import { parseOptions } from '../../functions/api/validation.ts';
import type { AccountApi } from '../../functions/aws/account.ts';
import { getAwaitedApproval } from '../../functions/drain/deadlines.ts';
import {
  cancelDrain,
  expireDrain,
  extendDrain,
  releaseInstance,
  submitApproval,
} from '../../functions/drain/operator-commands.ts';
import { TRIGGERS } from '../../functions/drain/triggers.ts';
import { commandProblems } from '../../functions/messages/operator-commands.ts';
import { cancelRollout } from '../../functions/rollout/cancellation.ts';
import type { OperatorCommandName } from '../command-table.ts';
import { connectToStack } from '../connection.ts';
import { EXIT_CODES } from '../exit-codes.ts';
import type { Flags } from '../flags.ts';
import { printJson, printLines } from '../printers/output.ts';

interface OperatorCommand {
  appliesTo(drain: Drain): boolean;
  send(account: AccountApi, drain: Drain, now: number, extensionMs: number): Promise<string>;
}

const COMMANDS: Record<OperatorCommandName, OperatorCommand> = {
  approve: {
    appliesTo: (drain) => getAwaitedApproval(drain) !== undefined,
    send: (account, drain) => submitApproval(account, drain),
  },
  cancel: { appliesTo: (drain) => TRIGGERS[drain.trigger].restoresNode && !drain.rolloutId, send: cancelDrain },
  extend: { appliesTo: isDraining, send: extendDrain },
  expire: { appliesTo: isDraining, send: expireDrain },
  release: { appliesTo: (drain) => drain.hook !== undefined, send: releaseInstance },
};

/** The drains that the command addresses. If it applies to none of a node's drains, the first one explains why. */
function selectDrains(drains: Drain[], target: string, { appliesTo }: OperatorCommand, stackName: string): Drain[] {
  const { name, instanceId } = parseNodeTarget(target);
  const matches = drains.filter(({ node }) =>
    instanceId ? node.instanceId === instanceId : node.name === name || node.dnsName === name,
  );
  if (matches.length === 0) throw new InvalidInputError(commandProblems.DrainNotFound(target, stackName));
  return matches.some(appliesTo) ? matches.filter(appliesTo) : matches.slice(0, 1);
}

/** Sends a command to the named drains, or to the only drain that it applies to. */
export async function runOperatorCommand(name: OperatorCommandName, args: string[], flags: Flags): Promise<number> {
  const command = COMMANDS[name];
  const extensionMs =
    name === 'extend' ? convertToMs(parseOptions(createDurationSchema(1), args[0], () => 'the duration')) : 0;
  const targets = args
    .slice(name === 'extend' ? 1 : 0)
    .map((arg) => parseOptions(nodeTargetSchema, arg, () => 'the targets'));
  if (!flags.stack) throw new InvalidInputError(commandProblems.StackRequired(name));
  const stack = await connectToStack(flags);
  const [account, drains, rollouts] = await Promise.all([
    stack.getAccount(),
    stack.listDrains(),
    name === 'cancel' ? stack.listRollouts() : [],
  ]);

  // The only running drain is addressed even if the command does not apply, so that it can explain why.
  const defaultDrains = drains.length === 1 && rollouts.length === 0 ? drains : drains.filter(command.appliesTo);
  const selected =
    targets.length > 0 ? targets.flatMap((target) => selectDrains(drains, target, command, stack.name)) : defaultDrains;
  // A child execution may finish before it reads the command, so its rollout is cancelled instead.
  const cancelled = rollouts.filter(
    ({ id }) => targets.length === 0 || selected.some(({ rolloutId }) => rolloutId === id),
  );
  const recipients = [
    ...cancelled.map((rollout) => ({
      name: getExecutionName(rollout.id),
      send: () => cancelRollout(account, rollout),
    })),
    ...selected
      .filter(({ rolloutId }) => !cancelled.some(({ id }) => id === rolloutId))
      .map((drain) => ({
        name: getNodeLabel(drain),
        send: () => command.send(account, drain, systemClock.now(), extensionMs),
      })),
  ];
  if (recipients.length === 0) throw new RefusedError(commandProblems.NoApplicableDrain(name, stack.name));
  if (recipients.length > 1 && targets.length === 0 && !flags.all)
    throw new InvalidInputError(
      commandProblems.AmbiguousCommand(
        name,
        recipients.map((recipient) => recipient.name),
      ),
    );

  const nodes = await Array.fromAsync(recipients, (recipient) =>
    recipient.send().then(
      (summary) => ({ name: recipient.name, outcome: 'ordered', summary }),
      (error: unknown) => ({ name: recipient.name, outcome: 'refused', summary: getErrorMessage(error) }),
    ),
  );
  const outcome = nodes.some((node) => node.outcome === 'refused') ? 'failed' : 'clean';
  if (flags.json) printJson({ outcome, nodes });
  else printLines(nodes.map((node) => `${node.name}  ${node.summary}`));
  return EXIT_CODES[outcome];
}
