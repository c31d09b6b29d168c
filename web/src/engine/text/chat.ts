/** From messages to a prompt's text, by the rules of model/chat.py. fixtures/chat holds both to them. */

import { Template } from "@huggingface/jinja";
import type { Manifest } from "../../manifest";
import type { Message, Prompt } from "../api";
import { checkChoice, refuse } from "../checks";

type Variables = Record<string, unknown>;

const ROLES = ["system", "user", "assistant"];
const THINKING_SWITCHES = ["enable_thinking", "thinking"];
const OPEN_THOUGHT = /<think>\s*$/;
const BLANK_THOUGHT = /<think>\s*(<\/think>\s*)?$/;
const MARKER = "STEERSCOPE-MARKER";

export class ChatTemplate {
  private template?: Template;

  constructor(private readonly settings: Manifest["tokenizer"]) {}

  /** Ends where the reply begins or, if the last message is the assistant's, where it goes on. */
  render(messages: Message[], prompt: Prompt): string {
    if (!this.settings.chatTemplate)
      refuse("This model has no chat template. Give it plain text to continue.");
    checkShape(messages);
    const variables = this.variables(prompt);
    const turns = messages.some(isSystem) && !this.hasSystemRole() ? foldSystem(messages) : messages;
    this.checkNoneDropped(turns, variables);
    if (turns.at(-1)?.role === "assistant") return this.continued(turns, variables);
    const text = this.apply(turns, variables);
    if (THINKING_SWITCHES.some((name) => variables[name])) return text;
    // Some templates have no switch, and always open a think block.
    return text.replace(OPEN_THOUGHT, "<think>\n\n</think>\n\n");
  }

  private variables({ thinking = false, templateOptions: options = {} }: Prompt): Variables {
    checkChoice("thinking", thinking, [true, false]);
    if (typeof options !== "object" || !options || Array.isArray(options)) {
      refuse("Template options must map names to values.");
    }
    const reserved = this.settings.reservedOptions.find((name) => Object.hasOwn(options, name));
    if (reserved) refuse(`${reserved} is a reserved name, so it cannot be a template option.`);
    const given = THINKING_SWITCHES.find((name) => Object.hasOwn(options, name));
    const wanted = given ? options[given] : thinking;
    return { ...Object.fromEntries(THINKING_SWITCHES.map((name) => [name, wanted])), ...options };
  }

  private hasSystemRole(): boolean {
    const messages: Message[] = [
      { role: "system", content: MARKER },
      { role: "user", content: "Hello" },
    ];
    try {
      return this.apply(messages, this.variables({})).includes(MARKER);
    } catch {
      return false;
    }
  }

  /** By markers, since a template may rightly edit a message: SmolLM3's takes `/no_think` out. */
  private checkNoneDropped(messages: Message[], variables: Variables): void {
    const marked = messages.map((message, at) => extended(message, `${MARKER}${at}.`));
    const text = this.apply(marked, variables);
    const lost = messages.findIndex(({ content }, at) => content.trim() && !text.includes(`${MARKER}${at}.`));
    if (lost >= 0) {
      const which = `message ${lost + 1}, whose role is '${messages[lost].role}'`;
      refuse(`The model's chat template would drop ${which}. Put its text into a user's message.`);
    }
  }

  private continued(messages: Message[], variables: Variables): string {
    const [earlier, last] = [messages.slice(0, -1), messages[messages.length - 1]];
    if (earlier.length > 0 && last.content.startsWith("<think>") && !last.content.includes("</think>")) {
      // The template would put a think block of its own before this unfinished one.
      return this.apply(earlier, variables).replace(BLANK_THOUGHT, "") + last.content;
    }
    const text = this.apply([...earlier, extended(last, `${MARKER} `)], variables, false);
    const end = text.lastIndexOf(MARKER);
    const before = text.substring(0, end);
    const templateTrims = text[end + MARKER.length] !== " ";
    return templateTrims && last.content.trim() ? before.trimEnd() : before;
  }

  private apply(messages: Message[], variables: Variables, opensReply = true): string {
    try {
      this.template ??= new Template(this.settings.chatTemplate ?? "");
      const given = { messages, add_generation_prompt: opensReply };
      return this.template.render({ ...this.settings.specialTokens, ...variables, ...given });
    } catch (error) {
      return refuse(`The model's chat template refuses these messages: ${(error as Error).message}`);
    }
  }
}

const isSystem = (message: Message) => message.role === "system";

const extended = (message: Message, text: string) => ({ ...message, content: message.content + text });

function foldSystem(messages: Message[]): Message[] {
  const [first, ...rest] = messages.filter((message) => !isSystem(message));
  if (first?.role !== "user") {
    refuse("This model's chat template has no system role, so a user's message must come first to carry it.");
  }
  const content = [...messages.filter(isSystem), first].map((message) => message.content).join("\n\n");
  return [{ role: "user", content }, ...rest];
}

function checkShape(messages: Message[]): void {
  if (!Array.isArray(messages) || messages.length === 0) {
    refuse("`messages` must be a list of at least one message.");
  }
  const wrong = messages.findIndex((turn) => !ROLES.includes(turn?.role) || typeof turn.content !== "string");
  if (wrong >= 0) {
    refuse(`messages[${wrong}] needs a \`role\` (${ROLES.join(", ")}) and a string as \`content\`.`);
  }
}
