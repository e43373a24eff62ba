/**
 * `npm run bench:server` overloads a server in a second process, with and without shedding or deadlines, and then
 * measures what a module costs below capacity.
 * Each option except `--platform` takes a list, as in `--parts cpu,cost`.
 */
import { cpus, loadavg } from 'node:os';
import { parseArgs } from 'node:util';
import * as v from 'valibot';
import { CONNECTIONS } from './client.js';
import { runCost } from './cost.js';
import { measureCapacity, runOverload } from './overload.js';

const { values } = parseArgs({
  options: {
    parts: { type: 'string', default: 'cpu,awaits,slots,deadlines,cost' },
    platform: { type: 'string', default: 'express' },
    connections: { type: 'string', default: 'growing,single-use' },
    'cost-of': { type: 'string', default: 'shedding' },
  },
});
const parts = v.parse(
  v.array(v.picklist(['cpu', 'awaits', 'awaits-long', 'slots', 'deadlines', 'cost'])),
  values.parts.split(','),
);
const platform = v.parse(v.picklist(['express', 'fastify']), values.platform);
const pools = v.parse(v.array(v.picklist(CONNECTIONS)), values.connections.split(','));
const additions = v.parse(
  v.array(v.picklist(['shedding', 'deadlines', 'guard', 'interceptor'])),
  values['cost-of'].split(','),
);

const load = loadavg()[0]!.toFixed(1);
console.log(`Node ${process.version}, ${cpus().length} x ${cpus()[0]?.model}, load average ${load}, ${platform}`);

const rows: object[] = [];
const capacities: Partial<Record<'cpu' | 'slots', number>> = {};
for (const handler of parts.filter((part) => part !== 'cost')) {
  // Callers that wait for responses synchronize and leave an awaiting server idle, which would understate its capacity.
  const limit = handler === 'slots' || handler === 'deadlines' ? 'slots' : 'cpu';
  const capacity = (capacities[limit] ??= await measureCapacity({ platform, handler: limit }));
  const [addition, overloadFactor] = handler === 'deadlines' ? (['deadlines', 2] as const) : (['shedding', 3] as const);
  rows.push(await runOverload({ platform, handler, addition: 'nothing' }, capacity, pools[0]!, overloadFactor));
  for (const pool of pools)
    rows.push(await runOverload({ platform, handler, addition }, capacity, pool, overloadFactor));
}
if (rows.length > 0) console.table(rows);

if (parts.includes('cost')) {
  const costs: object[] = [];
  for (const addition of additions) costs.push(await runCost('express', addition), await runCost('fastify', addition));
  console.table(costs);
}
