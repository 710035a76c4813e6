/** What authenticates a request: an Authorization header, a client certificate in PEM format, or both. */
export interface Credentials {
  authorization?: string;
  cert?: string;
  key?: string;
  /** They are loaded again from this time, by this machine's clock. */
  expiresAt?: number;
}

export interface CredentialsRequest {
  /** Aborts when the connection closes. */
  signal: AbortSignal;
  /** Runs an exec plugin, with the terminal to itself. */
  yieldTerminal<Result>(work: () => Promise<Result>): Promise<Result>;
}

export type CredentialsLoader = (request: CredentialsRequest) => Promise<Credentials>;

/** How to reach a server, and how to verify it. */
export interface Endpoint {
  /** A URL, which may have a path prefix, and has no trailing slash. */
  server: string;
  /** In PEM format. By default, the system's certificate authorities are trusted. */
  certificateAuthority?: string;
  insecureSkipTlsVerify?: boolean;
  tlsServerName?: string;
  proxyUrl?: URL;
}

/** The counterpart of client-go's `rest.Config`. */
export interface ConnectionConfig extends Endpoint {
  /** Names and values. A name may be repeated. */
  impersonationHeaders?: [string, string][];
  loadCredentials: CredentialsLoader;
}
