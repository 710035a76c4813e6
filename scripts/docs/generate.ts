// `npm run docs` regenerates the manual's generated sections and the JSON schema. A test fails if they are stale.
import { globSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Command } from 'commander';
import {
  addApprovalFlags,
  addDrainFlags,
  addOwnershipFlags,
  addRolloutFlags,
  addTargetFlags,
  addTerminationFlags,
} from '../../cli/flags.ts';
import { createJsonSchema } from '../../lib/config-schema.ts';
import { renderDiagrams } from './diagrams.ts';
import { renderOptionTables, renderPermissionTable, renderReasonTables } from './tables.ts';

const REPOSITORY_ROOT = join(import.meta.dirname, '..', '..');

/** Returns the expected content of each manual page and of the JSON schema, keyed by absolute path. */
export function generateFiles(): Map<string, string> {
  const { options } = addTerminationFlags(
    addApprovalFlags(addRolloutFlags(addDrainFlags(addTargetFlags(addOwnershipFlags(new Command()))))),
  );
  const flags = [...options.flatMap(({ long }) => long ?? []), '--dry-run', '--no-capacity-check'];
  const sections: Record<string, string> = {
    ...renderOptionTables(flags),
    ...renderReasonTables(),
    ...renderDiagrams(),
    'missing-permissions': renderPermissionTable(),
  };
  const getSection = (name: string) => {
    if (!(name in sections)) throw new Error(`no generator exists for the section "${name}"`);
    return sections[name];
  };
  const pages = globSync(['*.md', 'docs/**/*.md'], { cwd: REPOSITORY_ROOT }).map((page): [string, string] => {
    const path = join(REPOSITORY_ROOT, page);
    const text = readFileSync(path, 'utf8')
      .replaceAll(
        /(<!-- generated: (\S+) -->\n).*?(<!-- end -->)/gs,
        (_, open, name, close) => `${open}${getSection(name)}\n${close}`,
      )
      .replaceAll(
        /(<!-- example: (\S+) -->\n+```\w*\n).*?(^```$)/gms,
        (_, open, file, close) => open + readFileSync(join(dirname(path), file), 'utf8') + close,
      );
    return [path, text];
  });
  return new Map([
    ...pages,
    [join(REPOSITORY_ROOT, 'spillway.schema.json'), `${JSON.stringify(createJsonSchema(), null, 2)}\n`],
  ]);
}

if (import.meta.main) for (const [path, text] of generateFiles()) writeFileSync(path, text);
