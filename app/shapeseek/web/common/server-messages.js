// Adapts the server's messages, which also address programs and the command line, to the page.

const CONTROLS_BY_FLAG = {
  "--replace": "“Replace changed files”",
  "--prefix": "“Name prefix”",
  "--dates": "“Date order”",
  "--decimal": "“Decimal separator”",
  "--entry": "“Only this manifest”",
};
const FLAG_PATTERN = /(?<= )--[a-z-]+/g;
const API_PATTERN = /\b(GET|POST|PUT|PATCH|DELETE)\b|\/v1\/|\bcurl | --[a-z]|ShapeSeek-User/;
const COMMAND_PATTERN = /`shapeseek |SHAPESEEK_/;
const QUOTED_VALUE_PATTERN = /(?<!\w)'[^']*'/g;

function adaptSentence(sentence) {
  const adapted = sentence.replace(FLAG_PATTERN, (flag) => CONTROLS_BY_FLAG[flag] ?? flag);
  // Quoted values are the user's own names, which may contain anything.
  const wording = adapted.replace(QUOTED_VALUE_PATTERN, "");
  if (API_PATTERN.test(wording)) return null;
  if (COMMAND_PATTERN.test(wording)) return "Ask the server's administrator.";
  return adapted.replace(/`([^`]+)`/g, "“$1”");
}

/** Name the page's control for each flag in `message`, and omit sentences about the API. */
export const adaptServerMessage = (message) =>
  String(message ?? "")
    .split(/(?<=\.) (?=[A-Z`])/)
    .map(adaptSentence)
    .filter(Boolean)
    .join(" ");
