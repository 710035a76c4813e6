// A temporary certificate authority for one cluster.
import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createIsolatedEnv } from '../processes.ts';

export function createCertificateAuthority(directory) {
  // An empty configuration keeps the machine's default extensions out of the certificates.
  const config = join(directory, 'openssl.cnf');
  writeFileSync(config, '');

  function issueCertificate(subject, extensions, signer?) {
    const basePath = join(directory, randomUUID());
    const [certFile, keyFile] = [`${basePath}.crt`, `${basePath}.key`];
    const args = [
      'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2'.split(' '),
      ['-config', config, '-subj', subject, '-keyout', keyFile, '-out', certFile],
      extensions.flatMap((extension) => ['-addext', extension]),
      signer ? ['-CA', signer.certFile, '-CAkey', signer.keyFile] : [],
    ];
    execFileSync('openssl', args.flat(), { env: createIsolatedEnv(), stdio: 'pipe' });
    return { certFile, keyFile, cert: readFileSync(certFile), key: readFileSync(keyFile) };
  }

  const root = issueCertificate('/CN=testenv-ca', [
    'basicConstraints=critical,CA:TRUE',
    'keyUsage=critical,keyCertSign',
  ]);
  return {
    root,
    caData: root.cert.toString('base64'),
    server: issueCertificate(
      '/CN=localhost',
      ['subjectAltName=IP:127.0.0.1,DNS:localhost', 'extendedKeyUsage=serverAuth'],
      root,
    ),
    client: (user, groups) =>
      issueCertificate(
        `/CN=${user}${groups.map((group) => `/O=${group}`).join('')}`,
        ['extendedKeyUsage=clientAuth'],
        root,
      ),
  };
}
