// Preloaded into a measured process. It is JavaScript because Node's type stripping would add to the measured memory.
import { existsSync, readFileSync, writeSync } from 'node:fs';

process.on('exit', () => {
  // On Linux, maxRSS inherits the RSS of the parent process, which caches all pods of the cluster.
  const processStatus = existsSync('/proc/self/status') ? readFileSync('/proc/self/status', 'utf8') : '';
  const peakRssKib = /VmHWM:\s*(\d+)/.exec(processStatus)?.[1] ?? process.resourceUsage().maxRSS;
  writeSync(2, `\npeak-rss-kib=${peakRssKib}\n`);
});
