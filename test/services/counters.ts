/** A table of two counters, on which a lost or repeated write shows. */
export const resetCounters = (pool) =>
  pool.query(`CREATE TABLE IF NOT EXISTS counters (id int PRIMARY KEY, n int);
    INSERT INTO counters VALUES (1, 0), (2, 0) ON CONFLICT (id) DO UPDATE SET n = 0`);

export const increment = (client, id = 1) => client.query(`UPDATE counters SET n = n + 1 WHERE id = ${id}`);

/** The lock waits for a transaction that is still being committed or rolled back. */
export const readCounters = async (pool) =>
  (await pool.query('SELECT n FROM counters ORDER BY id FOR UPDATE')).rows.map(({ n }) => n);
