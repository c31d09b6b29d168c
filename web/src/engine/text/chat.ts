import { Template } from "@huggingface/jinja";
import type { Message } from "../api";
import { SteerscopeError } from "../errors";

export class ChatTemplate {
  private template?: Template;

  constructor(
    private readonly source: string,
    private readonly specialTokens: Record<string, string>,
  ) {}

  /** Where the template refuses or ignores a system message, that opens the first user turn instead. */
  render(messages: Message[]): string {
    const system = messages.filter((message) => message.role === "system");
    if (system.length === 0 || this.keepsSystem(messages)) return this.apply(messages);

    const turns = messages.filter((message) => message.role !== "system");
    if (turns[0]?.role !== "user") {
      throw new SteerscopeError(
        "bad-input",
        "This model's chat template has no system role, so a system message needs a user message to open.",
      );
    }
    const content = [...system, turns[0]].map((message) => message.content).join("\n\n");
    return this.apply([{ role: "user", content }, ...turns.slice(1)]);
  }

  /** Tried with markers, because the real words might be in the template or in another turn too. */
  private keepsSystem(messages: Message[]): boolean {
    const marked = messages.map(({ role }, index) => ({ role, content: `@${role} ${index}@` }));
    try {
      const text = this.apply(marked);
      return marked.every(({ role, content }) => role !== "system" || text.includes(content));
    } catch {
      return false;
    }
  }

  private apply(messages: Message[]): string {
    try {
      this.template ??= new Template(this.source);
      return this.template.render({ ...this.specialTokens, messages, add_generation_prompt: true });
    } catch (error) {
      const reason = (error as Error).message;
      throw new SteerscopeError("bad-input", `The model's chat template refused these messages: ${reason}`);
    }
  }
}
