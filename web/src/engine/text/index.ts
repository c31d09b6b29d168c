/** Text to ids and back, as Python's tokenizer and `apply_chat_template` do it. */

import { Tokenizer } from "@huggingface/tokenizers";
import type { Manifest } from "../../manifest";
import type { Message, Prompt } from "../api";
import { SteerscopeError } from "../errors";
import { ChatTemplate } from "./chat";
import { byteLevel, literal, newDecoder, type Spelling, sentencePiece, showBytes } from "./spelling";

/** Far more than any context holds, and still tokenized within a second. */
const MAX_CHARACTERS = 200_000;
const ROLES = ["system", "user", "assistant"];

export interface TextStream {
  /** The text that this token completes. */
  push(id: number): string;
  flush(): string;
}

export class Text {
  private readonly tokenizer: Tokenizer;
  private readonly template: ChatTemplate | null;
  private readonly tokens: string[];
  private readonly added: Map<number, { special: boolean }>;
  private readonly spelling: Spelling;

  constructor({ chatTemplate, specialTokens }: Manifest["tokenizer"], definitionBytes: Uint8Array) {
    const definition = JSON.parse(new TextDecoder().decode(definitionBytes));
    this.tokenizer = new Tokenizer(definition, {});
    this.template = chatTemplate ? new ChatTemplate(chatTemplate, specialTokens) : null;
    this.tokens = this.tokenizer.model?.vocab ?? [];
    this.added = this.tokenizer.get_added_tokens_decoder();
    this.spelling = JSON.stringify(definition.decoder).includes('"ByteLevel"') ? byteLevel : sentencePiece;
  }

  get hasTemplate(): boolean {
    return this.template !== null;
  }

  encode({ messages, text, promptIds }: Prompt): number[] {
    if ([messages, text, promptIds].filter((form) => form !== undefined).length !== 1) {
      throw badInput("Give exactly one of `messages`, `text` and `promptIds`.");
    }
    let ids: number[];
    if (promptIds !== undefined) ids = this.checkIds(promptIds);
    // A template writes its own start token, so the tokenizer must not add another.
    else if (messages !== undefined) ids = this.tokenize(this.render(messages));
    else ids = this.tokenizer.encode(checkText(text)).ids;
    if (ids.length === 0) throw badInput("The prompt is empty.");
    return ids;
  }

  /** Without the template or a start token. */
  tokenize(text: string): number[] {
    return this.tokenizer.encode(checkText(text), { add_special_tokens: false }).ids;
  }

  labels(): string[] {
    return Array.from(this.tokens, (_, id) => showBytes(this.bytes(id)));
  }

  stream(): TextStream {
    const decoder = newDecoder();
    return {
      push: (id) => (this.added.get(id)?.special ? "" : decoder.decode(this.bytes(id), { stream: true })),
      flush: () => decoder.decode(),
    };
  }

  private bytes(id: number): Uint8Array {
    return (this.added.has(id) ? literal : this.spelling)(this.tokens[id] ?? "");
  }

  private render(messages: Message[]): string {
    if (!this.template)
      throw badInput("This model has no chat template. Give `text` in place of `messages`.");
    if (!Array.isArray(messages) || messages.length === 0) {
      throw badInput("`messages` must be a list of at least one message.");
    }
    const wrong = messages.findIndex(
      (turn) => !ROLES.includes(turn?.role) || typeof turn.content !== "string",
    );
    if (wrong >= 0) {
      throw badInput(
        `messages[${wrong}] needs a \`role\` (${ROLES.join(", ")}) and a string as \`content\`.`,
      );
    }
    return this.template.render(messages);
  }

  private checkIds(ids: number[]): number[] {
    const list = Array.from(ids ?? []);
    const wrong = list.findIndex((id) => !Number.isInteger(id) || this.tokens[id] === undefined);
    if (wrong >= 0) {
      throw badInput(
        `promptIds[${wrong}] is ${list[wrong]}, but ids run from 0 to ${this.tokens.length - 1}.`,
      );
    }
    return list;
  }
}

function checkText(text: unknown): string {
  if (typeof text !== "string") throw badInput(`The text must be a string, not ${typeof text}.`);
  if (text.length > MAX_CHARACTERS) {
    throw new SteerscopeError(
      "prompt-too-long",
      `The text has ${text.length} characters, and the limit is ${MAX_CHARACTERS}. Shorten it.`,
    );
  }
  return text;
}

function badInput(message: string): SteerscopeError {
  return new SteerscopeError("bad-input", message);
}
