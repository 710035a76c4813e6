import { defineProblems, shortenMessage } from '../../api/errors.ts';
import { sanitizeLine } from '../text.ts';

export const configProblems = defineProblems({
  NotRunByCdk: () => ({
    message: 'this is a CDK app, which only the CDK CLI runs',
    remedy: 'run `cdk deploy --app spillway-cdk`',
  }),
  ClusterNotListed: (file: string, cluster: string) => ({
    message: `${file} does not list the cluster ${cluster}`,
    remedy: 'add it to clusters',
  }),
  FileNotFound: (file: string) => ({
    message: `there is no file ${file}`,
    remedy: 'create it, or pass -c cluster=NAME',
  }),
  FileTooLarge: (file: string, byteCount: number, maxBytes: number) => ({
    message: `${file} is ${byteCount} bytes, over the limit of ${maxBytes}`,
    remedy: 'split it, and select one file with -c config=FILE',
  }),
  InvalidEncoding: (file: string, cause: string) => ({
    message: `${file} cannot be read as UTF-8 (${cause})`,
    remedy: 'save it as UTF-8',
  }),
  InvalidContent: (file: string, line: number, cause: string, remedy: string) => ({
    message: sanitizeLine(shortenMessage(`${file}:${line}: ${cause}`), 1000),
    remedy,
  }),
  DuplicateCluster: (index: number, cluster: string) => ({
    message: `clusters[${index}]: ${cluster} has the name or the stack of an earlier cluster in the same account and Region`,
    remedy: 'list it once, or give each its own stackName',
  }),
  SettingsTooLarge: (byteCount: number, maxBytes: number) => ({
    message: `groups and overrides make the settings ${byteCount} bytes, over the limit of ${maxBytes}`,
    remedy: 'use globs, or the tags spillway/enabled and spillway/timeout',
  }),
  NoVpc: () => ({ message: 'Spillway has no connections outside a VPC', remedy: 'pass the vpc prop' }),
});
