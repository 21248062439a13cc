import type { Counts } from "./core/counts.js";
import type { Gate } from "./gate.js";
import { asError } from "./http.js";
import { LONGEST_WAIT } from "./link.js";
import { atMost, now } from "./time.js";

/**
 * A request for the fleet's probe. If no answer comes, the service may have granted the
 * lease all the same, and must hear the result or the slot would stay taken.
 */
export class FleetProbe {
  answer: "granted" | "refused" | "none" = "none";
  /** How long the request took. */
  waited = 0;
  /** Makes the result stale if the lease has ended with it. */
  private generation = "";

  constructor(private readonly gate: Gate, private readonly lease: string) {}

  async ask(): Promise<void> {
    const { gate } = this;
    const sentAt = now();
    const permit = await gate.shared.link.ask(gate.name, this.lease).catch((error: unknown) => {
      gate.shared.link.cutOff(new Error(`asking to probe ${gate.name}: ${asError(error).message}`));
      return undefined;
    });
    this.waited = now() - sentAt;
    this.generation = (permit?.view ?? gate.core.view).generation;
    if (permit) this.answer = permit.probe ? "granted" : "refused";
    gate.update({ type: "answer", permit, sentAt });
  }

  /** Sends the result at once. The promise waits briefly for the reply, so that the caller's next call meets the state that it led to. */
  report(counts: Counts, kind?: string): Promise<void> | undefined {
    if (this.answer === "refused") return undefined;
    const { gate, lease, generation } = this;
    const entry = { name: gate.name, generation, lease, ...counts, kinds: kind ? { [kind]: counts.failures } : undefined };
    // The lease makes a resend count once, so the sequence number is not used.
    const delivered = gate.shared.reporter.deliverProbe({ sequence: 1, since: now(), entries: [entry] }, gate);
    return this.answer === "granted" ? atMost(LONGEST_WAIT - this.waited, delivered) : undefined;
  }
}
