export function computeMedian(values) {
  const sortedValues = values.toSorted();
  const middleIndex = Math.floor(values.length / 2);
  if (values.length % 2 === 1) return sortedValues[middleIndex];
  return (sortedValues[middleIndex - 1] + sortedValues[middleIndex]) / 2;
}
