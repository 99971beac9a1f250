// Scores two made-up applications with the exported loan model: node score.mjs loans.onnx
import ort from "onnxruntime-node";

const numbers = (...values) => new ort.Tensor("float64", values, [values.length, 1]);
const texts = (...values) => new ort.Tensor("string", values, [values.length, 1]);

const session = await ort.InferenceSession.create(process.argv[2]);
const { prediction, probabilities } = await session.run({
  applied: numbers(Date.UTC(2024, 0, 1) / 1000, Date.UTC(2024, 3, 17) / 1000),
  age: numbers(29, 48),
  income: numbers(127668, 18520),
  amount: numbers(15000, 34600),
  credit_score: numbers(NaN, 726),
  debt_ratio: numbers(0.149, 0.058),
  purpose: texts("car", "car"),
  employment: texts("salaried", "salaried"),
  owns_home: texts("no", "no"),
});
prediction.data.forEach((label, row) => console.log(label, probabilities.data[2 * row + 1]));
