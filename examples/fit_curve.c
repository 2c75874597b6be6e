/* Trains a small network to follow a sine, through libmlxc's closures.
 *
 *   cc fit_curve.c $(pkg-config --cflags --libs mlxc)
 *
 * No status is checked, since the default error handler prints the message and exits.
 */

#include <stdio.h>

#include "mlx/c/mlx.h"

enum { POINTS = 128, HIDDEN = 32, PARAMETERS = 3, STEPS = 2000 };

typedef struct {
  mlx_array inputs;
  mlx_array targets;
  mlx_stream stream;
  mlx_closure_value_and_grad loss_and_gradients;
} Problem;

/* The mean squared error of tanh(inputs @ first + bias) @ second. */
static int loss(mlx_vector_array* result, const mlx_vector_array parameters, void* payload) {
  const Problem* problem = payload;
  const mlx_stream s = problem->stream;
  mlx_array x = mlx_array_new();
  mlx_array parameter = mlx_array_new();
  mlx_vector_array_get(&parameter, parameters, 0);
  mlx_matmul(&x, problem->inputs, parameter, s);
  mlx_vector_array_get(&parameter, parameters, 1);
  mlx_add(&x, x, parameter, s);
  mlx_tanh(&x, x, s);
  mlx_vector_array_get(&parameter, parameters, 2);
  mlx_matmul(&x, x, parameter, s);
  mlx_subtract(&x, x, problem->targets, s);
  mlx_square(&x, x, s);
  mlx_mean(&x, x, false, s);
  mlx_vector_array_set_value(result, x);
  mlx_array_free(parameter);
  mlx_array_free(x);
  return 0;
}

/* One step of gradient descent. The result is the new parameters, and then the loss. */
static int descend(mlx_vector_array* result, const mlx_vector_array parameters, void* payload) {
  const Problem* problem = payload;
  mlx_vector_array values = mlx_vector_array_new();
  mlx_vector_array gradients = mlx_vector_array_new();
  mlx_closure_value_and_grad_apply(&values, &gradients, problem->loss_and_gradients, parameters);
  mlx_array rate = mlx_array_new_float(0.02f);
  mlx_array change = mlx_array_new();
  mlx_array x = mlx_array_new();
  for (int i = 0; i < PARAMETERS; ++i) {
    mlx_vector_array_get(&change, gradients, i);
    mlx_multiply(&change, change, rate, problem->stream);
    mlx_vector_array_get(&x, parameters, i);
    mlx_subtract(&x, x, change, problem->stream);
    mlx_vector_array_append_value(*result, x);
  }
  mlx_vector_array_get(&x, values, 0);
  mlx_vector_array_append_value(*result, x);
  mlx_array_free(x);
  mlx_array_free(change);
  mlx_array_free(rate);
  mlx_vector_array_free(gradients);
  mlx_vector_array_free(values);
  return 0;
}

int main(void) {
  const mlx_stream s = mlx_default_gpu_stream_new();
  Problem problem = {mlx_array_new(), mlx_array_new(), s, mlx_closure_value_and_grad_new()};
  mlx_linspace(&problem.inputs, -3, 3, POINTS, MLX_FLOAT32, s);
  mlx_expand_dims(&problem.inputs, problem.inputs, 1, s);
  mlx_sin(&problem.targets, problem.inputs, s);

  mlx_closure closure = mlx_closure_new_func_payload(loss, &problem, NULL);
  mlx_value_and_grad(&problem.loss_and_gradients, closure, (int[]){0, 1, 2}, PARAMETERS);
  mlx_closure step = mlx_closure_new_func_payload(descend, &problem, NULL);
  mlx_compile(&step, step, false);

  const int shapes[PARAMETERS][2] = {{1, HIDDEN}, {1, HIDDEN}, {HIDDEN, 1}};
  const float scales[PARAMETERS] = {1, 1, 0.1f};
  mlx_vector_array state = mlx_vector_array_new();
  mlx_array x = mlx_array_new();
  mlx_random_seed(0);
  for (int i = 0; i < PARAMETERS; ++i) {
    mlx_random_normal(&x, shapes[i], 2, MLX_FLOAT32, 0, scales[i], mlx_array_empty, s);
    mlx_vector_array_append_value(state, x);
  }
  mlx_vector_array_append_value(state, x); /* Holds the place of the loss. */

  for (int i = 0; i <= STEPS; ++i) {
    mlx_closure_apply(&state, step, state);
    mlx_eval(state);
    if (i % 500 != 0) continue;
    float error;
    mlx_vector_array_get(&x, state, PARAMETERS);
    mlx_array_item_float32(&error, x);
    printf("step %4d: loss %.5f\n", i, error);
  }

  mlx_array_free(x);
  mlx_vector_array_free(state);
  mlx_closure_free(step);
  mlx_closure_free(closure);
  mlx_closure_value_and_grad_free(problem.loss_and_gradients);
  mlx_array_free(problem.targets);
  mlx_array_free(problem.inputs);
  mlx_stream_free(s);
  return 0;
}
