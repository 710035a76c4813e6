import drain from '../../statemachine/drain.asl.json' with { type: 'json' };
import recovery from '../../statemachine/recovery.asl.json' with { type: 'json' };
import rollout from '../../statemachine/rollout.asl.json' with { type: 'json' };

interface State {
  Type: string;
  Resource?: string;
  Comment?: string;
  Next?: string;
  Default?: string;
  Choices?: { Next: string }[];
  Catch?: { Next: string }[];
}

/** A Mermaid node ID cannot contain a space or a question mark. The suffix keeps `Failed?` distinct from `Failed`. */
const formatNodeId = (stateName: string) => stateName.replace('?', 'Choice').replaceAll(/\W/g, '_');

function formatNodeShape(name: string, { Type, Resource }: State): string {
  if (Type === 'Choice') return `{"${name}"}`;
  const functionName = /^\$\{(\w+)Function\}$/.exec(Resource ?? '')?.[1]?.toLowerCase();
  return functionName ? `["${name} (${functionName})"]` : `(["${name}"])`;
}

/** A Mermaid flowchart of a state machine definition, followed by each state's `Comment`. Dotted lines are caught errors. */
function renderDiagram({ States }: { States: Record<string, State> }): string {
  const states = Object.entries(States);
  const lines = states.flatMap(([name, state]) => [
    formatNodeId(name) + formatNodeShape(name, state),
    ...[state.Next, ...(state.Choices ?? []).map(({ Next }) => Next), state.Default].flatMap((next) =>
      next ? `${formatNodeId(name)} --> ${formatNodeId(next)}` : [],
    ),
    ...(state.Catch ?? []).map(({ Next }) => `${formatNodeId(name)} -.-> ${formatNodeId(Next)}`),
  ]);
  const legend = states.flatMap(([name, { Comment, Type }]) =>
    Comment && Type !== 'Choice' ? `- **${name}**: ${Comment}` : [],
  );
  return ['```mermaid', 'flowchart LR', ...lines.map((line) => `  ${line}`), '```', '', ...legend].join('\n');
}

export const renderDiagrams = () => ({
  'drain-machine': renderDiagram(drain),
  'recovery-machine': renderDiagram(recovery),
  'rollout-machine': renderDiagram(rollout),
});
