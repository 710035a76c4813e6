import * as z from 'zod';

// The fields of client-go's clientcmd/api/v1. Unknown fields are ignored, and null or '' is an absent value.

const createOptional = <Schema extends z.ZodType>(schema: Schema) =>
  z.preprocess((value) => (value === null || value === '' ? undefined : value), schema.optional()).optional();
const text = createOptional(z.string());
const flag = createOptional(z.boolean());
const createList = <Schema extends z.ZodType>(schema: Schema) => createOptional(z.array(schema));
const textItem = z.preprocess((value) => value ?? '', z.string());
/** Line breaks are allowed, as in a YAML block scalar. */
const base64Text = createOptional(
  z
    .string()
    .regex(/^[\w+/=\s-]*$/, 'expected base64')
    .transform((data) => Buffer.from(data, 'base64').toString()),
);

/** An entry's other fields are validated only if it is selected. */
const entries = createList(z.looseObject({ name: createOptional(z.coerce.string()) }).nullable());

export const fileSchema = z.object({
  apiVersion: createOptional(z.literal('v1')),
  kind: createOptional(z.literal('Config')),
  'current-context': createOptional(z.coerce.string()),
  contexts: entries,
  clusters: entries,
  users: entries,
});

export const contextSchema = z.object({
  cluster: createOptional(z.coerce.string()),
  user: createOptional(z.coerce.string()),
});

export const clusterSchema = z.object({
  server: text,
  'tls-server-name': text,
  'insecure-skip-tls-verify': flag,
  'certificate-authority': text,
  'certificate-authority-data': base64Text,
  'proxy-url': text,
  'disable-compression': flag,
  extensions: createList(z.object({ name: text, extension: z.unknown().optional() }).nullable()),
});

const execSchema = z.object({
  apiVersion: z.enum(['client.authentication.k8s.io/v1', 'client.authentication.k8s.io/v1beta1']),
  command: z.string().min(1),
  args: createList(textItem),
  env: createList(z.object({ name: z.string().min(1), value: text })),
  installHint: text,
  provideClusterInfo: flag,
  interactiveMode: createOptional(z.enum(['Never', 'IfAvailable', 'Always'])),
});

export const oidcConfigSchema = z.object({
  'idp-issuer-url': z.url({ protocol: /^https?$/ }),
  'client-id': z.string().min(1),
  'client-secret': text,
  'idp-certificate-authority': text,
  'idp-certificate-authority-data': base64Text,
  'id-token': text,
  'refresh-token': text,
});

export const userSchema = z.object({
  'client-certificate': text,
  'client-certificate-data': base64Text,
  'client-key': text,
  'client-key-data': base64Text,
  token: text,
  tokenFile: text,
  username: text,
  password: text,
  as: text,
  'as-uid': text,
  'as-groups': createList(textItem),
  'as-user-extra': createOptional(z.record(z.string(), createList(textItem))),
  exec: createOptional(execSchema),
  'auth-provider': createOptional(
    z.object({
      name: z.literal('oidc', 'kubectl has no such provider any more; use its exec plugin'),
      config: oidcConfigSchema,
    }),
  ),
});

export type KubeconfigContent = z.output<typeof fileSchema>;
export type Cluster = z.output<typeof clusterSchema>;
export type User = z.output<typeof userSchema>;
export type ExecConfig = z.output<typeof execSchema>;
export type OidcConfig = z.output<typeof oidcConfigSchema>;
