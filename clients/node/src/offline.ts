// Importing this makes every Client of the process a test client, so that an application's own can be tested as they are declared.

import { check } from "./check.js";
import { standIns } from "./client.js";
import { TestFleet } from "./test-fleet.js";

check(!standIns.tooLate, 'a Client was made before "breakerd/offline" was imported, and would reach the real service; import it first, or run node with --import breakerd/offline');

/** Forces the breakers of every client, by name. */
export const breakers: Pick<TestFleet, "forceOpen" | "forceClosed" | "reset"> = (standIns.everywhere = new TestFleet());
