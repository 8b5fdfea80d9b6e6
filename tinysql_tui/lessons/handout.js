// Saves the answers as the app would. All text comes from the page, and none is ever made markup.
const form = document.querySelector("form");
const questions = [...form.querySelectorAll("fieldset")];
const field = (name) => form.elements.namedItem(name);
const answerTo = (question) => field(question.dataset.stop).value.trim();
const memory = `tinysql-tui ${form.dataset.lesson}`;

// Once it is explained, an answer cannot be changed.
function settle(question) {
  question.disabled = true;
  question.querySelector(".why").hidden = false;
}

// So that reloading the page loses nothing. It is forgotten with the tab.
function remember() {
  const answers = questions.map((question) => [answerTo(question), question.disabled]);
  sessionStorage.setItem(memory, JSON.stringify([field("student").value, answers]));
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const student = field("student").value.trim();
  const answered = questions.filter(answerTo);
  const open = questions.filter((question) => !answerTo(question));
  const taken = {
    done: open.length === 0,
    at: Number(open.length ? open[0].dataset.stop : form.dataset.stops),
    stops: Object.fromEntries(answered.map((one) => [one.dataset.stop, { answer: answerTo(one) }])),
  };
  const file = { tinysql_tui_answers: 1, student, lessons: { [form.dataset.lesson]: taken } };
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([JSON.stringify(file)], { type: "application/json" }));
  link.download = `${form.dataset.lesson}-${student}`.replace(/[^\p{L}\p{N}]+/gu, "-") + ".json";
  link.click();
  answered.forEach(settle);
  document.querySelector("#status").textContent =
    `Saved ${answered.length} of ${questions.length} answers as ${link.download}. Hand that in.`;
  remember();
});

// Enter in a box would save, and so settle answers that are still being thought about.
form.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.target.tagName === "INPUT") event.preventDefault();
});
form.addEventListener("input", remember);

const [student, answers] = JSON.parse(sessionStorage.getItem(memory)) ?? ["", []];
field("student").value = student;
answers.forEach(([answer, isSettled], at) => {
  field(questions[at].dataset.stop).value = answer;
  if (isSettled) settle(questions[at]);
});
