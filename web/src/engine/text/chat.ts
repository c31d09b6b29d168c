import { Template } from "@huggingface/jinja";
import type { Manifest } from "../../manifest";
import type { Message } from "../api";
import { SteerscopeError } from "../errors";

const ROLES = ["system", "user", "assistant"];
const MARKER = "steerscope-system-marker";

export class ChatTemplate {
  private template?: Template;

  constructor(private readonly settings: Manifest["tokenizer"]) {}

  /** The text that `apply_chat_template` gives, ending where the assistant's reply begins. */
  render(messages: Message[]): string {
    if (!this.settings.chatTemplate) {
      throw refusal("This model has no chat template. Give it plain text to continue.");
    }
    checkShape(messages);
    const turns = messages.some(isSystem) && !this.hasSystemRole() ? foldSystem(messages) : messages;
    const text = this.apply(turns);
    // Templates do trim an assistant's earlier reasoning, on purpose.
    const dropped = turns.find(({ role, content }) => role !== "assistant" && !text.includes(content.trim()));
    if (dropped) {
      throw refusal(
        `The model's chat template would drop a ${dropped.role} message. Put its text into a user's message.`,
      );
    }
    return text;
  }

  private hasSystemRole(): boolean {
    try {
      return this.apply([
        { role: "system", content: MARKER },
        { role: "user", content: "Hello" },
      ]).includes(MARKER);
    } catch {
      return false;
    }
  }

  private apply(messages: Message[]): string {
    try {
      this.template ??= new Template(this.settings.chatTemplate ?? "");
      return this.template.render({ ...this.settings.specialTokens, messages, add_generation_prompt: true });
    } catch (error) {
      throw refusal(`The model's chat template refuses these messages: ${(error as Error).message}`);
    }
  }
}

const isSystem = (message: Message) => message.role === "system";

function foldSystem(messages: Message[]): Message[] {
  const [first, ...rest] = messages.filter((message) => !isSystem(message));
  if (first?.role !== "user") {
    throw refusal(
      "This model's chat template has no system role, so a user's message must come first to carry it.",
    );
  }
  const content = [...messages.filter(isSystem), first].map((message) => message.content).join("\n\n");
  return [{ role: "user", content }, ...rest];
}

function checkShape(messages: Message[]): void {
  if (!Array.isArray(messages) || messages.length === 0) {
    throw refusal("`messages` must be a list of at least one message.");
  }
  const wrong = messages.findIndex((turn) => !ROLES.includes(turn?.role) || typeof turn.content !== "string");
  if (wrong >= 0) {
    throw refusal(`messages[${wrong}] needs a \`role\` (${ROLES.join(", ")}) and a string as \`content\`.`);
  }
}

function refusal(message: string): SteerscopeError {
  return new SteerscopeError("bad-input", message);
}
