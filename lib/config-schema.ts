import * as z from 'zod';
import { clusterNameSchema, overrideSchema, policySchema } from '../functions/api/options.ts';

export const MAX_CLUSTERS = 500;

const textSchema = z.string().trim().min(1).max(2048);
const createIdSchema = (prefix: string) =>
  z
    .string()
    .trim()
    .regex(new RegExp(`^${prefix}-[0-9a-f]+$`), `expected an ID like ${prefix}-0a1b2c3d`);

const networkSchema = z.strictObject({
  vpcId: createIdSchema('vpc').describe('The VPC from which the API server can be reached.'),
  subnetIds: z
    .array(createIdSchema('subnet'))
    .min(1)
    .max(16)
    .describe('Subnets for the function. For EKS they need no NAT.'),
  clusterSecurityGroupId: createIdSchema('sg')
    .optional()
    .describe("The API server's security group, which gets an ingress rule for the function."),
  port: z.int().min(1).max(65535).optional().describe("The API server's port, if it is not 443."),
});

export const clusterSchema = z.strictObject({
  name: clusterNameSchema.describe(
    "The EKS cluster's name, or the name in another cluster's kubernetes.io/cluster/NAME tag.",
  ),
  account: z
    .string()
    .trim()
    .regex(/^\d{12}$/, 'expected 12 digits')
    .optional()
    .describe("The AWS account. By default, that of the CDK CLI's credentials."),
  region: z
    .string()
    .trim()
    .toLowerCase()
    .regex(/^[a-z]+(-[a-z]+)+-\d+$/, 'expected a Region like eu-west-1')
    .optional()
    .describe("The Region. By default, the CDK CLI's."),
  stackName: z
    .string()
    .trim()
    .regex(/^[A-Za-z][A-Za-z0-9-]{0,127}$/, 'expected letters, digits and hyphens')
    .optional()
    .describe('By default Spillway-NAME.'),
  policy: policySchema.optional().describe("This cluster's options, which override the top-level policy."),
  groups: z
    .array(textSchema)
    .min(1)
    .optional()
    .describe(
      "Names or globs of the groups to drain. By default, every self-managed worker group with the cluster's tag.",
    ),
  overrides: z
    .record(textSchema, overrideSchema)
    .optional()
    .describe('Options for some groups, by name or glob. A later entry overrides an earlier one.'),
  access: z
    .enum(['entry', 'aws-auth'])
    .optional()
    .describe(
      'How EKS authenticates the role: with an access entry (the default), or with an aws-auth mapping that you add.',
    ),
  kubeconfigSecret: textSchema
    .regex(
      /^arn:[^:]+:secretsmanager:.+:secret:.+-\w{6}$/,
      "expected the secret's full ARN, with its six-character suffix",
    )
    .optional()
    .describe('For a cluster that is not EKS: the full ARN of a secret that holds its kubeconfig.'),
  network: networkSchema.optional().describe('The network from which a private API server is reachable.'),
  permissionsBoundary: textSchema
    .optional()
    .describe('The name or ARN of a managed policy to use as the permissions boundary of every role.'),
  alarmTopic: textSchema
    .startsWith('arn:', 'expected an ARN')
    .optional()
    .describe('The ARN of an SNS topic for alarms. By default, a new one.'),
});

export const configSchema = z.strictObject({
  version: z.literal(1).optional().describe("The file's format."),
  policy: policySchema.optional().describe('Options for every cluster.'),
  clusters: z.array(clusterSchema).min(1).max(MAX_CLUSTERS).describe('The clusters. Each gets one stack.'),
});

export type ClusterConfig = z.output<typeof clusterSchema>;
export type Config = z.output<typeof configSchema>;

/** For editors. It also allows what `readConfig` normalizes: `x-` keys for anchors, and an unquoted account ID. */
export function createJsonSchema() {
  const schema = z.toJSONSchema(configSchema, {
    target: 'draft-7',
    override: ({ zodSchema, jsonSchema: part }) => {
      if (zodSchema === clusterSchema.shape.account) Object.assign(part, { type: ['string', 'integer'] });
    },
  });
  return { ...schema, title: 'spillway.yaml', patternProperties: { '^x-': {} } };
}
