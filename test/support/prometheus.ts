import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempDisposableSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { unusedPort } from './fault-proxy.js';

/** Starts a temporary Prometheus on loopback that scrapes `target` as the job "shop" and evaluates `rulesPath`. */
export async function startPrometheus(target: string, rulesPath: string) {
  const directory = mkdtempDisposableSync(join(tmpdir(), 'safe-retry-prometheus-'));
  const address = `127.0.0.1:${await unusedPort()}`;
  const config = {
    global: { scrape_interval: '500ms', evaluation_interval: '500ms' },
    rule_files: [rulesPath],
    scrape_configs: [{ job_name: 'shop', static_configs: [{ targets: [target] }] }],
  };
  // JSON is valid YAML.
  writeFileSync(join(directory.path, 'config.yml'), JSON.stringify(config));
  const flags = ['--config.file=config.yml', '--storage.tsdb.path=data', `--web.listen-address=${address}`];
  const child = spawn('prometheus', flags, { cwd: directory.path, stdio: ['ignore', 'ignore', 'pipe'] });
  await new Promise<void>((resolve, reject) => {
    let log = '';
    child.stderr.on('data', (chunk) => (log += chunk).includes('ready to receive web requests') && resolve());
    child.on('error', (cause) => reject(new Error('Prometheus is not installed: put prometheus on PATH', { cause })));
    child.on('exit', () => reject(new Error(`Prometheus did not start:\n${log}`)));
  });

  const requestApi = async (path, parameters = {}) => {
    const response = await fetch(`http://${address}/api/v1/${path}?${new URLSearchParams(parameters).toString()}`);
    const { data, error } = (await response.json()) as any;
    if (error) throw new Error(`${JSON.stringify(parameters)}: ${error}`);
    return data;
  };
  return {
    requestApi,
    /** Returns the current value of each series that `query` selects. */
    queryValues: async (query): Promise<number[]> =>
      (await requestApi('query', { query })).result.map(({ value }) => Number(value[1])),
    async close() {
      if (child.kill('SIGKILL')) await once(child, 'exit');
      directory.remove();
    },
  };
}
