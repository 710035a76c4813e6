// Builds dist/: the CLI, the construct, the CDK app, and the two function bundles that the construct deploys.
import { execFileSync } from 'node:child_process';
import { rmSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { type BuildOptions, build, type Plugin } from 'esbuild';
import { writeNotices } from './notices.ts';

const baseOptions = {
  bundle: true,
  platform: 'node',
  format: 'esm',
  target: 'node26',
  // The AWS SDK is tree-shakable only as ES modules.
  mainFields: ['module', 'main'],
  metafile: true,
  logLevel: 'warning',
} satisfies BuildOptions;

/** An `import` of a built-in module runs all its lazy getters, and that of node:http loads a second undici: 70 ms in all. */
const lazyBuiltins: Plugin = {
  name: 'lazy-builtins',
  setup(builder) {
    builder.onResolve({ filter: /^(node:)?[a-z_0-9/]+$/ }, ({ path, kind }) =>
      kind === 'import-statement' && isBuiltin(path) ? { path, namespace: 'builtin', sideEffects: false } : undefined,
    );
    builder.onLoad({ filter: /./, namespace: 'builtin' }, ({ path }) => ({
      contents: `module.exports = require('${path}');`,
    }));
  },
};

const executableOptions = {
  ...baseOptions,
  minifyWhitespace: true,
  minifySyntax: true,
  legalComments: 'none',
  plugins: [lazyBuiltins],
  banner: {
    js: "import{createRequire as createRequireOfBundle}from'node:module';const require=createRequireOfBundle(import.meta.url);",
  },
} satisfies BuildOptions;

/** The CLI neither validates its own ASL nor lets a state call real Lambda, and loading the code for both costs 100 ms. */
const omitInterpreterImports: Plugin = {
  name: 'omit-interpreter-imports',
  setup(builder) {
    builder.onResolve(
      { filter: /^(asl-validator|@aws-sdk\/(client-lambda|credential-providers))$/ },
      ({ path, importer }) =>
        importer.includes('aws-local-stepfunctions') ? { path, namespace: 'omitted' } : undefined,
    );
    builder.onLoad({ filter: /./, namespace: 'omitted' }, () => ({ contents: 'module.exports = {};' }));
  },
};

rmSync('dist', { recursive: true, force: true });
const cdkOptions = { ...baseOptions, outdir: 'dist', external: ['aws-cdk-lib', 'constructs'] };
const results = await Promise.all([
  build({
    ...executableOptions,
    entryPoints: ['bin/spillway.ts'],
    outdir: 'dist',
    splitting: true,
    chunkNames: 'cli/[name]-[hash]',
    plugins: [lazyBuiltins, omitInterpreterImports],
  }),
  build({ ...cdkOptions, entryPoints: ['lib/index.ts'] }),
  build({ ...cdkOptions, entryPoints: ['bin/app.ts'], banner: executableOptions.banner }),
  ...['cluster', 'control'].map((name) =>
    build({
      ...executableOptions,
      entryPoints: { index: `functions/handlers/${name}.ts` },
      outdir: `dist/functions/${name}`,
      outExtension: { '.js': '.mjs' },
      splitting: true,
    }),
  ),
]);
writeNotices(
  'dist/THIRD-PARTY-NOTICES.txt',
  results.flatMap(({ metafile }) =>
    Object.values(metafile?.outputs ?? {}).flatMap(({ inputs }) => Object.keys(inputs)),
  ),
);
execFileSync('tsc', ['--project', 'tsconfig.types.json'], { stdio: 'inherit', shell: process.platform === 'win32' });
