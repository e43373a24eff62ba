import { PGlite } from '@electric-sql/pglite';
import { PGLiteSocketServer } from '@electric-sql/pglite-socket';

/** PostgreSQL in this process, on a free loopback port. A restart keeps the port and the data. */
export class DatabaseServer {
  readonly data = new PGlite();
  private readonly server = new PGLiteSocketServer({ db: this.data, host: '127.0.0.1', port: 0, maxConnections: 10 });

  /** PGlite has one backend, in which the statements of two connections could mix. */
  get environment(): Record<string, string> {
    return { DATABASE_URL: `postgres://postgres@${this.server.getServerConn()}/postgres`, DATABASE_POOL_SIZE: '1' };
  }

  start(): Promise<void> {
    return this.server.start();
  }

  stop(): Promise<void> {
    return this.server.stop();
  }
}
