/** Every message between the public module and its worker. */

import type { Manifest } from "../manifest";
import type { ErrorCode, GenerateOptions, LoadOptions, Model, Progress, Status, Step } from "./api";

/** All labels in one string, which crosses threads in no time however large the vocabulary. */
export interface Labels {
  joined: string;
  ends: Uint32Array;
}

export type LoadSettings = Omit<LoadOptions, "onProgress" | "signal">;
export type GenerateSettings = Omit<GenerateOptions, "signal">;

type Forwarded =
  | "readLens"
  | "readPromptLens"
  | "readPrompt"
  | "capture"
  | "addSlider"
  | "direction"
  | "encode"
  | "tokenize";

export interface Calls extends Pick<Model, Forwarded> {
  load(request: { siteUrl: string; manifest: Manifest; settings: LoadSettings }): Promise<Labels>;
  generate(settings: GenerateSettings): Promise<void>;
  /** Takes the request id of a `generate` or an `addSlider`. */
  abort(id: number): Promise<void>;
}

export type Argument<Kind extends keyof Calls> = Parameters<Calls[Kind]>[0];
export type Result<Kind extends keyof Calls> = Awaited<ReturnType<Calls[Kind]>>;

export type Request<Kinds extends keyof Calls = keyof Calls> = {
  [Kind in Kinds]: { kind: Kind; id: number; argument: Argument<Kind> };
}[Kinds];

export interface Failure {
  code: ErrorCode;
  message: string;
}

/** What a call reports before it ends. */
export type Update = { kind: "progress"; progress: Progress } | { kind: "step"; step: Step };

export type Reply =
  | (Update & { id: number })
  | { kind: "result"; id: number; result: Result<keyof Calls> }
  | { kind: "error"; id: number; failure: Failure }
  | { kind: "status"; status: Status }
  /** Ends every call, now and later. */
  | { kind: "fatal"; failure: Failure };
