/** Text to ids and back, as Python's tokenizer and `apply_chat_template` do it. */

import { Tokenizer } from "@huggingface/tokenizers";
import type { Manifest } from "../../manifest";
import type { Prompt } from "../api";
import { SteerscopeError } from "../errors";
import { ChatTemplate } from "./chat";
import { byteLevel, literal, type Spelling, sentencePiece, toText, unfinishedFrom } from "./spelling";

/** Far more than any context holds, and still tokenized within a second. */
const MAX_CHARACTERS = 200_000;

export interface TextStream {
  /** The text that this token completes. Bytes that never become a character are left out. */
  push(id: number): string;
}

export class Text {
  readonly hasTemplate: boolean;
  private readonly tokenizer: Tokenizer;
  private readonly template: ChatTemplate;
  private readonly tokens: string[];
  private readonly added: Map<number, { special: boolean }>;
  private readonly spelling: Spelling;

  constructor(settings: Manifest["tokenizer"], definitionBytes: Uint8Array) {
    const definition = JSON.parse(new TextDecoder().decode(definitionBytes));
    this.tokenizer = new Tokenizer(definition, {});
    this.hasTemplate = Boolean(settings.chatTemplate);
    this.template = new ChatTemplate(settings);
    this.tokens = this.tokenizer.model?.vocab ?? [];
    this.added = this.tokenizer.get_added_tokens_decoder();
    this.spelling = JSON.stringify(definition.decoder).includes('"ByteLevel"') ? byteLevel : sentencePiece;
  }

  encode(prompt: Prompt): number[] {
    const { messages, text, promptIds, thinking, templateOptions } = prompt;
    if ([messages, text, promptIds].filter((form) => form !== undefined).length !== 1) {
      throw badInput("Give exactly one of `messages`, `text` and `promptIds`.");
    }
    if (messages === undefined && (thinking || Object.keys(templateOptions ?? {}).length > 0)) {
      throw badInput("`thinking` and `templateOptions` need a chat template, so give `messages`.");
    }
    let ids: number[];
    if (promptIds !== undefined) ids = this.checkIds(promptIds);
    // A template writes its own start token, so the tokenizer must not add another.
    else if (messages !== undefined) ids = this.tokenize(this.template.render(messages, prompt));
    else ids = this.tokenizer.encode(checkText(text)).ids;
    if (ids.length === 0) throw badInput("The prompt is empty.");
    return ids;
  }

  /** Without the template or a start token. */
  tokenize(text: string): number[] {
    return this.tokenizer.encode(checkText(text), { add_special_tokens: false }).ids;
  }

  /** Part of a character is shown as its bytes, such as `<0xF0>`. */
  labels(): string[] {
    const showByte = (byte: number) => `<0x${byte.toString(16).toUpperCase()}>`;
    return Array.from(this.tokens, (token = "", id) => {
      // Most tokens are plain ASCII, and skipping their bytes makes loading noticeably quicker.
      const plain = this.spelling === byteLevel && !this.added.has(id) && /^\u0120?[!-~]*$/.test(token);
      return plain ? token.replace("\u0120", " ") : toText(this.bytes(id), showByte);
    });
  }

  stream(): TextStream {
    let held = new Uint8Array();
    return {
      push: (id) => {
        if (this.added.get(id)?.special) return "";
        const bytes = Uint8Array.of(...held, ...this.bytes(id));
        const end = unfinishedFrom(bytes);
        held = bytes.subarray(end);
        return toText(bytes.subarray(0, end), () => "");
      },
    };
  }

  private bytes(id: number): Uint8Array {
    // In a byte-level vocabulary, an added token's accented letters are letters, not bytes.
    const isLiteral = this.spelling === byteLevel && this.added.has(id);
    return (isLiteral ? literal : this.spelling)(this.tokens[id] ?? "");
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
