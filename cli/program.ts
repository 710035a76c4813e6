import { Command } from 'commander';
import { InvalidInputError } from '../functions/api/errors.ts';
import { ACTIONS } from '../functions/drain/actions.ts';
import { flagProblems } from '../functions/messages/problems/cli.ts';
import packageJson from '../package.json' with { type: 'json' };
import {
  OPERATOR_COMMANDS,
  type OperatorCommandName,
  ROLLOUT_COMMANDS,
  type RolloutCommandName,
  UNSUPPORTED_COMMANDS,
} from './command-table.ts';
import {
  addApprovalFlags,
  addConnectionFlags,
  addDrainFlags,
  addOwnershipFlags,
  addRolloutFlags,
  addStackFlags,
  addTargetFlags,
  addTerminationFlags,
  type Flags,
} from './flags.ts';

// Each command imports its code when it runs, so that `--help` is fast and an in-process drain loads no AWS SDK.

async function setExitCode(exitCode: Promise<number>): Promise<void> {
  process.exitCode = await exitCode;
}

function addRolloutCommand(program: Command, name: RolloutCommandName): void {
  const isPlan = name === 'plan';
  const action = isPlan ? 'drain' : name;
  const { drains, nodeAction, terminatesInstance, retiresGroup } = ACTIONS[action];
  const command = addTargetFlags(program.command(name).description(ROLLOUT_COMMANDS[name]), {
    groupOnly: retiresGroup,
  });
  if (drains) addRolloutFlags(addDrainFlags(command));
  if (nodeAction === 'wait-for-approval') addApprovalFlags(command);
  if (terminatesInstance) addTerminationFlags(command);
  if (retiresGroup) command.option('--no-capacity-check', 'continue although some pods fit on no other node');
  addOwnershipFlags(command);
  if (!isPlan)
    command.option('--dry-run [mode]', 'only plan').option('--detach', 'with --stack: start the execution and exit');
  addConnectionFlags(command).action((targets: string[], flags: Flags) =>
    setExitCode(
      import('./commands/rollout.ts').then(({ runRollout }) =>
        runRollout(action, targets, isPlan ? { ...flags, dryRun: true } : flags),
      ),
    ),
  );
}

function addOperatorCommand(program: Command, name: OperatorCommandName): void {
  const command = program.command(name).description(OPERATOR_COMMANDS[name]);
  if (name === 'extend') command.argument('<duration>', 'such as 30m');
  command
    .argument('[targets...]', 'node names or instance IDs; optional if the command applies to only one drain')
    .option('--all', 'every drain that the command applies to');
  addStackFlags(command).action(() =>
    setExitCode(
      import('./commands/operator.ts').then(({ runOperatorCommand }) =>
        runOperatorCommand(name, command.args, command.opts()),
      ),
    ),
  );
}

export function createProgram(): Command {
  const program = new Command('spillway')
    .description('Drains Kubernetes nodes, and explains every wait.')
    .version(packageJson.version)
    .exitOverride()
    .configureOutput({ outputError: () => {} })
    .addHelpText(
      'after',
      '\nExit codes: 0 clean or disrupted, 1 failed or aborted, 2 invalid usage, 3 forced, a plan found blockers, or --fail-on matched',
    );

  for (const name of Object.keys(ROLLOUT_COMMANDS) as RolloutCommandName[]) addRolloutCommand(program, name);
  addConnectionFlags(program.command('status').description("show each drain's phase, blockers and deadline"))
    .argument('[targets...]', 'node names or instance IDs; by default every node')
    .option('-w, --watch', 'follow until no drain is running')
    .action((targets: string[], flags: Flags) =>
      setExitCode(import('./commands/status.ts').then(({ runStatus }) => runStatus(targets, flags))),
    );
  for (const name of Object.keys(OPERATOR_COMMANDS) as OperatorCommandName[]) addOperatorCommand(program, name);
  addConnectionFlags(
    program.command('doctor').description('check everything that a drain depends on, and name each fix'),
  ).action((flags: Flags) => setExitCode(import('./commands/doctor.ts').then(({ runDoctor }) => runDoctor(flags))));
  program
    .command('rbac')
    .description('print the ClusterRole, its binding and its admission policies')
    .option('--group <name>', 'the Kubernetes group to bind')
    .option('--read-only', 'only the permissions of plan and status')
    .action((flags: Flags) => setExitCode(import('./commands/rbac.ts').then(({ runRbac }) => runRbac(flags))));

  for (const [name, remedy] of Object.entries(UNSUPPORTED_COMMANDS))
    program
      .command(name, { hidden: true })
      .allowUnknownOption()
      .allowExcessArguments()
      .action(() => {
        throw new InvalidInputError(flagProblems.UnsupportedCommand(name, remedy));
      });
  return program;
}
