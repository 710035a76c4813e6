import { stringify } from 'yaml';
import * as z from 'zod';
import { parseOptions } from '../../functions/api/validation.ts';
import { createAccessManifests, createReadOnlyManifests, RBAC_GROUP } from '../../functions/kubernetes/rbac.ts';
import { EXIT_CODES } from '../exit-codes.ts';
import type { Flags } from '../flags.ts';

const READ_ONLY_GROUP = `${RBAC_GROUP}-plan`;
const groupSchema = z.string().regex(/^[\w.:@-]{1,200}$/, 'expected letters, digits and . : @ _ -');

/** Another group gets objects with their own names, so that applying them never revokes the stack's access. */
function getNameSuffix(group: string): string {
  if (group === RBAC_GROUP || group === READ_ONLY_GROUP) return '';
  const slug = group.toLowerCase().replaceAll(/[^a-z0-9]+/g, '-');
  return `-${slug.replaceAll(/^-|-$/g, '')}`;
}

export function runRbac(flags: Flags): number {
  const group = parseOptions(
    groupSchema,
    flags.group ?? (flags.readOnly ? READ_ONLY_GROUP : RBAC_GROUP),
    () => '--group',
  );
  const suffix = getNameSuffix(group);
  const manifests = flags.readOnly
    ? createReadOnlyManifests(group, `spillway-plan${suffix}`)
    : createAccessManifests(group, `spillway${suffix}`);
  process.stdout.write(
    manifests.map((manifest) => stringify(manifest, { aliasDuplicateObjects: false, lineWidth: 120 })).join('---\n'),
  );
  return EXIT_CODES.clean;
}
