import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { chmod, mkdir, mkdtemp, readdir, rm, symlink, unlink, writeFile } from 'node:fs/promises';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { StartupError } from '../../shared/config/startup-error.js';

/** A socket's whole path must fit in 104 bytes on macOS and 108 on Linux. */
const LONGEST_FOLDER_BYTES = 80;

interface DataFolder {
  /** A way to the folder that is short enough for a socket. */
  shortPath: string;
  release(): Promise<void>;
}

/**
 * Makes the folder private and takes it for this process, since two Redis servers would both write to one AOF.
 * The lock is a listening socket, which dies with its process. Each claimant listens before it looks for others,
 * so two can never both find the folder free.
 */
export async function claimDataFolder(dataDir: string): Promise<DataFolder> {
  const lockName = `${randomBytes(4).toString('hex')}.lock`;
  const lock = createServer((socket) => socket.destroy());
  let linkFolder: string | undefined;
  async function release(): Promise<void> {
    lock.close();
    if (linkFolder) await rm(linkFolder, { recursive: true, force: true });
  }

  try {
    const isNew = await mkdir(dataDir, { recursive: true });
    await chmod(dataDir, 0o700);
    // It will hold prompts and answers, often inside someone's repository.
    if (isNew) await writeFile(join(dataDir, '.gitignore'), '*\n');
    // ioredis reads a "?" in a path as the start of options.
    if (Buffer.byteLength(dataDir) > LONGEST_FOLDER_BYTES || dataDir.includes('?')) {
      linkFolder = await mkdtemp('/tmp/stipend-');
      await symlink(dataDir, join(linkFolder, 'data'));
    }
    const shortPath = linkFolder ? join(linkFolder, 'data') : dataDir;
    await once(lock.listen(join(shortPath, lockName)), 'listening');
    for (const name of await readdir(dataDir)) {
      if (name === lockName || !/^[\da-f]{8}\.lock$/.test(name)) continue;
      if (await isListening(join(shortPath, name))) {
        throw new StartupError(
          `Another "stipend up" is using ${dataDir}; stop it, or set STIPEND_DATA_DIR to another folder.`,
        );
      }
      // Not `rm`: once that has looked at a socket, Node 20 stops following links, and loads linked packages wrongly.
      // A dead lock that stays, or that another claimant has removed, does no harm.
      await unlink(join(dataDir, name)).catch(() => {});
    }
    return { shortPath, release };
  } catch (error) {
    await release();
    if (error instanceof StartupError) throw error;
    const { code } = error as NodeJS.ErrnoException;
    throw new StartupError(
      `Cannot keep data in ${dataDir} (${code}); set STIPEND_DATA_DIR to a local folder of your own.`,
    );
  }
}

async function isListening(socketPath: string): Promise<boolean> {
  const socket = connect(socketPath);
  try {
    await once(socket, 'connect');
    return true;
  } catch {
    return false;
  } finally {
    socket.destroy();
  }
}
