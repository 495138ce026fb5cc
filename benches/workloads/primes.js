var primes = [];
for (var number = 2; number < 20000; number++) {
  var isPrime = primes.every(function (prime) { return prime * prime > number || number % prime; });
  if (isPrime) primes.push(number);
}
print(JSON.stringify(primes.slice(-5)).replace(/,/g, ", "));
