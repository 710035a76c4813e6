import { expect, test } from 'vitest';
import { getEnvironmentProxy } from '../../../functions/kubernetes/connection/proxy.ts';

test.each([
  ['api.example.com', '', true],
  ['api.example.com', 'other, *', false],
  ['api.example.com', 'EXAMPLE.com', false],
  ['example.com', 'example.com', false],
  ['example.com', '.example.com', true],
  ['example.com', '*.example.com', true],
  ['api.example.com', '*.example.com', false],
  ['myexample.com', 'example.com', true],
  ['api.example.com', 'example.com:443', false],
  ['api.example.com:6443', 'example.com:443', true],
  ['bücher.example', 'bücher.example', false],
  ['10.1.2.3', '10.0.0.0/8', false],
  ['11.1.2.3', '10.0.0.0/8', true],
  ['10.1.2.3', '10.1.2.3/33,.3,2.3,:443', true],
  ['10.1.2.3:6443', '10.1.2.3:6443', false],
  ['10.1.2.3:6443', '10.1.2.3:443', true],
  ['[fd00::1]', 'fd00::/8', false],
  ['[fd00::1]', 'fd00:0::1', false],
  ['[fd00::1]:6443', '[fd00::1]:6443', false],
  ['[fd00::1]', '[fd00::1]:6443', true],
  ['localhost', '', false],
  ['127.8.0.1', '', false],
  ['[::1]', '', false],
])('the server %s with NO_PROXY=%j is proxied: %s', (host, NO_PROXY, expected) => {
  expect(getEnvironmentProxy(`https://${host}`, { HTTPS_PROXY: 'proxy:3128', NO_PROXY }) !== undefined).toBe(expected);
});

test.each([
  ['https', { HTTPS_PROXY: 'upper', https_proxy: 'lower' }, 'http://upper/'],
  ['https', { HTTPS_PROXY: '', https_proxy: 'https://lower' }, 'https://lower/'],
  ['https', { HTTP_PROXY: 'plain', ALL_PROXY: 'all' }, undefined],
  ['http', { http_proxy: 'plain:8080', HTTPS_PROXY: 'upper' }, 'http://plain:8080/'],
])('an %s server with %j uses the proxy %s', (scheme, env, expected) => {
  expect(getEnvironmentProxy(`${scheme}://example.com`, env)?.href).toBe(expected);
});
