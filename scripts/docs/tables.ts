import { kebabCase } from 'es-toolkit';
import * as z from 'zod';
import { policySchema, rolloutRequestSchema } from '../../functions/api/options.ts';
import { DEFAULTS } from '../../functions/api/policy.ts';
import { REASON_TRAITS, type ReasonCode, type Severity } from '../../functions/api/reason-codes.ts';
import { IMPACT_TEXTS } from '../../functions/messages/impacts.ts';
import { PERMISSION_TEXTS } from '../../functions/messages/permissions.ts';
import { REASON_TEXTS } from '../../functions/messages/wait-reasons.ts';
import { clusterSchema } from '../../lib/config-schema.ts';

const renderTable = (header: string[], rows: string[][]) =>
  [header, header.map(() => '---'), ...rows]
    .map((cells) => `| ${cells.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |`)
    .join('\n');
const formatCode = (text: string | number | boolean) => `\`${text}\``;

function describeAllowedValues({ enum: values, type, minimum, maximum }: z.core.JSONSchema.BaseSchema): string {
  if (values) return ` ${values.map((value) => formatCode(String(value))).join(', ')}.`;
  return type === 'integer' && (maximum ?? Infinity) < Number.MAX_SAFE_INTEGER ? ` From ${minimum} to ${maximum}.` : '';
}

function listOptionRows(schema: z.ZodObject, prefix = ''): { key: string; meaning: string; defaultValue: string }[] {
  const defaults: Partial<Record<string, string | number | boolean>> = DEFAULTS;
  return Object.entries(z.toJSONSchema(schema).properties ?? {}).map(([key, property]) => ({
    key: prefix + key,
    meaning: typeof property === 'object' ? `${property.description}${describeAllowedValues(property)}` : '',
    defaultValue: defaults[key] === undefined ? '' : formatCode(defaults[key]),
  }));
}

/** The flag that sets an option, where the CLI has one. */
const findFlag = (key: string, flags: string[]) =>
  flags.find((flag) => [`--${kebabCase(key)}`, `--no-${kebabCase(key)}`].includes(flag));

export function renderOptionTables(flags: string[]) {
  const renderWithFlags = (rows: ReturnType<typeof listOptionRows>) =>
    renderTable(
      ['Option', 'Default', 'Flag', 'Meaning'],
      rows.map(({ key, meaning, defaultValue }) => {
        const flag = findFlag(key, flags);
        return [formatCode(key), defaultValue, flag ? formatCode(flag) : '', meaning];
      }),
    );
  const clusterRows = [
    ...listOptionRows(clusterSchema),
    ...listOptionRows(clusterSchema.shape.network.unwrap(), 'network.'),
  ];
  return {
    policy: renderWithFlags(listOptionRows(policySchema)),
    request: renderWithFlags(listOptionRows(rolloutRequestSchema).filter(({ key }) => !(key in policySchema.shape))),
    cluster: renderTable(
      ['Key', 'Meaning'],
      clusterRows.map(({ key, meaning }) => [formatCode(key), meaning]),
    ),
  };
}

function renderReasonTable(severity: Severity) {
  const rows = Object.entries(REASON_TEXTS).filter(
    ([reason]) => REASON_TRAITS[reason as ReasonCode].severity === severity,
  );
  return renderTable(
    ['Reason', 'Class', 'Meaning', 'Remedy'],
    rows.map(([reason, { description, remedy }]) => [
      formatCode(reason),
      String(REASON_TRAITS[reason as ReasonCode].waitClass ?? ''),
      description,
      remedy,
    ]),
  );
}

export const renderReasonTables = () => ({
  stuck: renderReasonTable('stuck'),
  stalled: renderReasonTable('stalled'),
  moving: renderReasonTable('moving'),
  impacts: renderTable(
    ['Reason', 'Meaning'],
    Object.entries(IMPACT_TEXTS).map(([reason, { description }]) => [formatCode(reason), description]),
  ),
});

export const renderPermissionTable = () =>
  renderTable(
    ['Missing permission', 'What is lost'],
    PERMISSION_TEXTS.map(({ permissions, description }) => [permissions.map(formatCode).join(', '), description]),
  );
