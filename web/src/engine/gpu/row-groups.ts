/**
 * Runs rows in small groups, each with a decoder of its own.
 *
 * From four rows on, onnxruntime takes the 4-bit kernel that is meant for prompts. It has so few workgroups that
 * a step on a fast GPU takes nine times as long.
 */

import type { Lens } from "../api";
import type { Decoder, Lookahead, StepInput, StepOutput } from "../backend/backend";
import { joined } from "../vectors";
import type { GpuDecoder } from "./decoder";

const MOST_ROWS = 3;

/** As few groups as possible, and as even. */
export function groupSizes(rows: number): number[] {
  const groups = Math.ceil(rows / MOST_ROWS);
  return Array.from({ length: groups }, (_, group) => Math.ceil((rows - group) / groups));
}

export class RowGroups implements Decoder {
  readonly lookahead: Lookahead;
  readonly rows: number;

  /** The decoders differ only in their number of rows. */
  constructor(readonly decoders: GpuDecoder[]) {
    this.lookahead = decoders[0].lookahead;
    this.rows = decoders.reduce((sum, { shape }) => sum + shape.rows, 0);
  }

  /** For each decoder, its share of something that has equally many values for each row. */
  share<All extends { length: number; slice(start: number, end: number): All }>(all: All): All[] {
    const size = all.length / this.rows;
    let end = 0;
    return this.decoders.map(({ shape }) => {
      end += shape.rows * size;
      return all.slice(end - shape.rows * size, end);
    });
  }

  step(input: StepInput): Promise<StepOutput> {
    return this.decoders.length === 1 ? this.decoders[0].step(input) : this.stepAll(input);
  }

  private async stepAll(input: StepInput): Promise<StepOutput> {
    const tokens = input.tokens && this.share(input.tokens);
    const offsets = input.offsets && this.share(input.offsets);
    const outputs = await Promise.all(
      this.decoders.map((decoder, at) =>
        decoder.step({ ...input, tokens: tokens?.[at] ?? null, offsets: offsets?.[at] ?? null }),
      ),
    );
    const lens = <Part extends keyof Lens>(part: Part) =>
      joined(outputs.map(({ lens }) => (lens as Lens)[part]));
    return {
      chosen: joined(outputs.map(({ chosen }) => chosen)),
      residuals: joined(outputs.map(({ residuals }) => residuals)),
      lens: input.lens && { ids: lens("ids"), scores: lens("scores"), probs: lens("probs") },
    };
  }
}
